/**
 * The process that loads the vendor's module, for one key. Its calls block, and a module can hang or crash,
 * so the issuer keeps it at a distance. It ends with its channel to the issuer.
 */
import { createRequire } from 'node:module';
import { messageOf, quote } from '../../../shared/values/errors.ts';
import { FINAL_TRY, type KeyType, type Mechanism, NO_ADDON, type TokenAnswer, type TokenCall } from './messages.ts';

type Handle = Buffer;
type Template = { type: number; value?: number | string }[];
type Constant =
  | Mechanism
  | `CKK_${KeyType}`
  | 'CKA_KEY_TYPE'
  | 'CKF_SERIAL_SESSION'
  | 'CKU_USER'
  | 'CKA_CLASS'
  | 'CKA_LABEL'
  | 'CKO_PRIVATE_KEY';

/** The part of pkcs11js that we use. The package needs a compiler, so it is not installed here for its types. */
type Addon = Record<Constant, number> & { PKCS11: new () => Cryptoki };

interface Cryptoki {
  load(path: string): void;
  C_Initialize(): void;
  C_Finalize(): void;
  C_GetSlotList(withToken: boolean): Handle[];
  C_GetTokenInfo(slot: Handle): { label: string; flags: number };
  C_OpenSession(slot: Handle, flags: number): Handle;
  C_Login(session: Handle, user: number, pin: string): void;
  C_FindObjectsInit(session: Handle, template: Template): void;
  C_FindObjects(session: Handle, most: number): Handle[];
  C_FindObjectsFinal(session: Handle): void;
  C_GetAttributeValue(session: Handle, object: Handle, template: Template): unknown;
  C_SignInit(session: Handle, mechanism: { mechanism: number }, key: Handle): void;
  C_Sign(session: Handle, data: Buffer, output: Buffer): Buffer;
}

/** Of RSA with 8192 bits. */
const MAX_SIGNATURE_BYTES = 1024;
/** The value of CKF_USER_PIN_FINAL_TRY. */
const FINAL_TRY_FLAG = 0x2_0000;

let addon: Addon;
let cryptoki: Cryptoki;
let slot: Handle;
let session: Handle;
let key: Handle;

process.on('message', (call: TokenCall) => {
  let answer: TokenAnswer;
  try {
    answer = { value: perform(call) };
  } catch (error) {
    answer = { error: messageOf(error) };
  }
  process.send?.(answer);
});

function perform(call: TokenCall): Buffer | undefined {
  switch (call.call) {
    case 'open':
      load(call.module);
      slot = findSlot(call.tokenLabel);
      session = cryptoki.C_OpenSession(slot, addon.CKF_SERIAL_SESSION);
      return;
    case 'login':
      if (!call.mayUseFinalTry && cryptoki.C_GetTokenInfo(slot).flags & FINAL_TRY_FLAG) throw new Error(FINAL_TRY);
      cryptoki.C_Login(session, addon.CKU_USER, call.pin);
      return;
    case 'findKey':
      key = findKey(call.keyLabel, call.keyType);
      return;
    case 'check':
      cryptoki.C_GetAttributeValue(session, key, [{ type: addon.CKA_LABEL }]);
      return;
    case 'sign':
      cryptoki.C_SignInit(session, { mechanism: addon[call.mechanism] }, key);
      return cryptoki.C_Sign(session, call.data, Buffer.alloc(MAX_SIGNATURE_BYTES));
  }
}

function load(module: string): void {
  try {
    addon = createRequire(__filename)('pkcs11js');
  } catch (error) {
    throw (error as NodeJS.ErrnoException).code === 'MODULE_NOT_FOUND' ? new Error(NO_ADDON) : error;
  }
  cryptoki = new addon.PKCS11();
  try {
    cryptoki.load(module);
    cryptoki.C_Initialize();
  } catch (error) {
    throw new Error(
      `the module ${module} did not start (${messageOf(error)}): check the Helm value pkcs11.module, and the module's libraries and configuration`,
    );
  }
  // A network HSM keeps a session open until it is closed, and limits the number of sessions.
  process.once('disconnect', () => {
    cryptoki.C_Finalize();
    process.exit();
  });
}

/** By label, because a slot's number can change. */
function findSlot(label: string): Handle {
  const tokens = cryptoki.C_GetSlotList(true).map((slot) => ({ slot, label: labelIn(slot) }));
  const [found, twin] = tokens.filter((token) => token.label === label);
  if (twin) throw new Error('several tokens have that label: give each its own');
  if (found) return found.slot;
  const others = tokens.flatMap((token) => (token.label ? quote(token.label) : []));
  throw new Error(`no token has that label. The module shows ${others.slice(0, 10).join(', ') || 'none'}`);
}

/** A broken token in another slot must not hide ours. Labels are padded to 32 bytes. */
function labelIn(slot: Handle): string {
  try {
    return cryptoki.C_GetTokenInfo(slot).label.replace(/[ \0]+$/, '');
  } catch {
    return '';
  }
}

function findKey(label: string, keyType: KeyType): Handle {
  cryptoki.C_FindObjectsInit(session, [
    { type: addon.CKA_CLASS, value: addon.CKO_PRIVATE_KEY },
    { type: addon.CKA_KEY_TYPE, value: addon[`CKK_${keyType}`] },
    { type: addon.CKA_LABEL, value: label },
  ]);
  const [found, twin] = cryptoki.C_FindObjects(session, 2);
  cryptoki.C_FindObjectsFinal(session);
  if (twin) throw new Error(`several private keys have the label ${quote(label)}: give each its own`);
  if (!found) throw new Error(`no private ${keyType} key has the label ${quote(label)}`);
  return found;
}
