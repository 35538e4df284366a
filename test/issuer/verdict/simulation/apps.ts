/** The kinds of app: their pod's settings, and what they really do. `takes` is what one loads when its files change. */
import { PORT } from './sidecar.ts';

const auto = { reload: { kind: 'auto' }, onTrustChange: 'none' };
const signal = { reload: { kind: 'signal' }, onTrustChange: 'reload' };
const watched = { onTrustChange: 'watched', isTrustChangeStated: true };
const evicted = { onTrustChange: 'evict', isTrustChangeStated: true };
const verifyPorts = [{ port: PORT, protocol: 'tls' }];

export const APPS = {
  'reads once': { config: auto, takes: [] },
  'reads once, with a TLS port': { config: { ...auto, ...evicted, verifyPorts }, takes: [] },
  'reads once, with another port': { config: { ...auto, ...evicted, otherPorts: [PORT] }, takes: [] },
  'reads once, from a read-only mount': { config: auto, takes: [], hidesReads: true },
  'watches its files': { config: { ...auto, ...watched }, takes: ['key', 'roots'] },
  'reads its key for each handshake': { config: { ...auto, otherPorts: [PORT] }, takes: [], isLazy: true },
  reloads: { config: signal, takes: ['key', 'roots'] },
  'reloads only its key': { config: signal, takes: ['key'] },
  'reloads only its key, with a TLS port': { config: { ...signal, ...evicted, verifyPorts }, takes: ['key'] },
  'ignores its signal': { config: signal, takes: [] },
  'asks for eviction': { config: { reload: { kind: 'evict' }, ...evicted }, takes: [] },
  'has mode: once': { config: auto, takes: [], isOnce: true },
};
