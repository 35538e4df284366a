// Preloaded into a sidecar: kills it just before its Nth change to the file system.
const fs = require('node:fs');

let steps = Number(process.env.KILL_AT_STEP);
for (const name of ['writeFileSync', 'symlinkSync', 'renameSync', 'rmSync', 'linkSync']) {
  const real = fs[name];
  fs[name] = (...args) => {
    if (--steps === 0) process.kill(process.pid, 'SIGKILL');
    return real(...args);
  };
}
