// Takes the place of the process that loads a vendor's module, which needs a compiler. Its "module" is a JSON file
// that describes a token with RSA keys, read anew for each call. It appends each call's name to MODULE.calls.
const { privateEncrypt } = require('node:crypto');
const { appendFileSync, readFileSync } = require('node:fs');

let file;
let session;
let key;

const CALLS = {
  open({ tokenLabel }, token) {
    if (token.label !== tokenLabel) throw new Error('no token has that label');
    session = token.session;
  },
  login({ pin, mayUseFinalTry }, token) {
    if (token.isOnFinalTry && !mayUseFinalTry) throw new Error('CKF_USER_PIN_FINAL_TRY');
    appendFileSync(`${file}.calls`, 'try\n');
    if (pin !== token.pin) throw new Error(token.wrongPinError ?? 'CKR_PIN_INCORRECT');
  },
  findKey({ keyLabel }, token) {
    key = token.keys[keyLabel];
    if (!key) throw new Error('no private key has the label');
  },
  check() {},
  sign: ({ data }) => privateEncrypt(key, data),
};

process.on('message', (call) => {
  file ??= call.module;
  appendFileSync(`${file}.calls`, `${call.call}\n`);
  const token = JSON.parse(readFileSync(file, 'utf8'));
  if (token.crashes) process.kill(process.pid, 'SIGKILL');
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, token.delayMs ?? 0);
  try {
    if (call.call !== 'open' && session !== token.session) throw new Error('CKR_SESSION_HANDLE_INVALID');
    process.send({ value: CALLS[call.call](call, token) });
  } catch (error) {
    process.send({ error: error.message });
  }
});
