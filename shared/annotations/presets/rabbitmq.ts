import type { Preset } from './preset.ts';

/** Erlang rereads certificate, key and CAs by itself, when it checks its cache of PEM files every two minutes. */
export const rabbitmq: Preset = {
  options: { 'verify-port': '5671', 'verify-grace': '150s', 'on-trust-change': 'watched' },
};
