import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { describe, expect, onTestFinished, test } from 'vitest';
import { reload } from '../../../shared/annotations/reload.ts';
import { signalTopmost } from '../../../sidecar/app/reload/signal.ts';
import { eventually } from '../../support/rig.ts';

/** Runs a script under a name that no other process has, and that is too long for the kernel to keep whole. */
async function startNamed(script) {
  const name = `app-${randomBytes(12).toString('hex')}`;
  const child = spawn(process.execPath, ['-e', `process.stdin.resume(); ${script}`], { argv0: name });
  onTestFinished(() => void child.stdin.end());
  const app = { name, child, output: '' };
  child.stdout.on('data', (chunk) => (app.output += chunk));
  await eventually(() => expect(app.output).toBe('ready\n'));
  return app;
}

describe.runIf(process.platform === 'linux')('a signal', () => {
  test('goes to the master, and not to its worker of the same name', async () => {
    const worker = `process.stdin.resume(); process.on('SIGHUP', () => console.log('worker'));
      process.on('SIGUSR2', () => console.log('done')); console.log('ready');`;
    const app = await startNamed(`
      const options = { argv0: process.argv0, stdio: ['pipe', 'inherit', 'inherit'] };
      const worker = require('child_process').spawn(process.execPath, ['-e', ${JSON.stringify(worker)}], options);
      process.stdin.on('end', () => worker.stdin.end());
      process.on('SIGHUP', () => { console.log('master'); worker.kill('SIGUSR2'); });`);
    signalTopmost(app.name, 'SIGHUP');
    await eventually(() => expect(app.output).toBe('ready\nmaster\ndone\n'));
  });

  test('finds a process by any of several names', async () => {
    const app = await startNamed(`process.on('SIGHUP', () => console.log('told')); console.log('ready')`);
    signalTopmost(`${app.name}-other|${app.name}`, 'SIGHUP');
    await eventually(() => expect(app.output).toBe('ready\ntold\n'));
  });

  test('is held back from a process that it would kill, unless that is its purpose', async () => {
    const { name, child } = await startNamed(`console.log('ready')`);
    expect(() => signalTopmost(name, 'SIGHUP')).toThrow(`the process ${name} does not handle SIGHUP`);
    signalTopmost(name, 'SIGTERM');
    await eventually(() => expect(child.signalCode).toBe('SIGTERM'));
    expect(() => signalTopmost(name, 'SIGHUP')).toThrow(`no process named ${name} is running`);
  });

  test('to a name that no process has lists a few that exist, and no command line', () => {
    expect(() => signalTopmost('nobody-has-this-name', 'SIGHUP')).toThrow(
      /^no process named nobody-has-this-name is running \(the pod runs [-+.\w]+(, [-+.\w]+){0,11}( and more)?\)$/,
    );
  });

  test.runIf(process.getuid?.() === 0)("to another user's process names the annotation that fixes it", async () => {
    const name = `app-${randomBytes(12).toString('hex')}`;
    const child = spawn('sh', ['-c', 'read line'], { argv0: name, uid: 65_534, cwd: '/' });
    onTestFinished(() => void child.stdin.end());
    await eventually(() => expect(() => signalTopmost(name, 'SIGTERM')).toThrow('podtls.io/run-as-user to "65534"'));
  });
});

test.for([
  ['Signal : sighup : nginx', { kind: 'signal', signal: 'SIGHUP', process: 'nginx' }],
  ['HTTP://LOCALHOST:8080/Reload', { kind: 'http', url: 'http://localhost:8080/Reload' }],
  ['https://[::1]:8443/-/reload', { kind: 'http', url: 'https://[::1]:8443/-/reload' }],
  ['Evict', { kind: 'evict' }],
  ['none', undefined],
])('the annotation %s is read', ([text, meaning]) => {
  expect(reload(text)).toEqual(meaning);
});

test.for([
  ['http://app.example/reload', 'loopback'],
  ['http://127.0.0.1.example/reload', 'loopback'],
  ['http://user:secret@127.0.0.1/', 'user name or password'],
  ['http://127.0.0.1:8080/reload, evict', 'expected http://'],
  ['signal:HUP:nginx,evict', 'expected signal:'],
  ['signal:KILL:nginx', 'one of HUP'],
  ['signal:HUP:/usr/sbin/nginx', 'without a path'],
])('the annotation %s is refused', ([text, reason]) => {
  expect(() => reload(text)).toThrow(reason);
});
