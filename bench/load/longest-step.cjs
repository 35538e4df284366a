// Loaded into a program under measurement. Each SIGUSR2 logs the longest pause of its event loop since the one before.
const { monitorEventLoopDelay } = require('node:perf_hooks');

const pauses = monitorEventLoopDelay({ resolution: 10 });
pauses.enable();
process.on('SIGUSR2', () => {
  console.log(`longest step: ${pauses.max / 1e6}`);
  pauses.reset();
});
