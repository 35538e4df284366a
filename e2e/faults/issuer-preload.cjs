// Loaded into the issuer before its bundle, to simulate what a test cannot do to a real node or API server.
const { generateKeyPairSync } = require('node:crypto');
const https = require('node:https');
const { Readable } = require('node:stream');

// The API server seems to publish another key than it signs with.
if (process.env.HIDE_SIGNING_KEY) {
  const { request } = https;
  const key = generateKeyPairSync('rsa', { modulusLength: 2048 }).publicKey.export({ format: 'jwk' });
  const body = JSON.stringify({ keys: [{ ...key, kid: 'other', alg: 'RS256', use: 'sig' }] });
  https.request = (url, options, answer) =>
    request(url, options, (response) => {
      if (!url.endsWith('/openid/v1/jwks')) return answer(response);
      response.resume();
      answer(Object.assign(Readable.from([body]), { statusCode: 200, headers: response.headers }));
    });
}

// Each SIGUSR2 sets the wall clock to the next of these distances from the true time.
const offsets = JSON.parse(process.env.CLOCK_OFFSETS ?? '[]');
const { now } = Date;
let offset = 0;
process.on('SIGUSR2', () => {
  offset = offsets.shift() ?? 0;
});
Date.now = () => now() + offset;
