// Loaded before the sidecar's bundle. Each long poll is answered at once, and the sidecar's clock skips the time that it
// would have waited. TLS and the issuer go by the real clock, so the sidecar's returns to that at each renewal.
const http = require('node:http');
const timers = require('node:timers/promises');

const { now } = Date;
const { request } = http;
const { setTimeout: after } = timers;
let skippedMs = 0;
let polls = 0;

Date.now = () => now() + skippedMs;
timers.setTimeout = (ms, ...rest) => after(ms / 100, ...rest);

http.request = (options, onResponse) => {
  const pending = request(options, onResponse);
  const end = pending.end.bind(pending);
  pending.end = (body) => {
    if (options.path === '/v1/credential') {
      skippedMs = 0;
      process.stdout.write(`${JSON.stringify({ polls })}\n`);
    }
    const call = JSON.parse(body);
    if (!call.known) return end(body);
    polls++;
    pending.once('response', () => {
      skippedMs += call.waitSeconds * 1000;
    });
    return end(JSON.stringify({ ...call, waitSeconds: 0 }));
  };
  return pending;
};
