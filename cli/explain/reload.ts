import type { Reload } from '../../shared/contract/sidecar-config.ts';

/** The text of `podtls.io/reload` that gives this setting. */
export function formatReload(reload: Reload | undefined): string {
  switch (reload?.kind) {
    case 'http':
      return reload.url;
    case 'signal':
      return `signal:${reload.signal.replace(/^SIG/, '')}:${reload.process}`;
    case 'exec':
      return `exec:${reload.command}`;
    default:
      return reload?.kind ?? 'none';
  }
}
