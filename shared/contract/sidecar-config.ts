/**
 * What the webhook freezes into a sidecar's environment. An upgrade can pair one release's webhook with another's
 * sidecar image, so fields are only ever added.
 */

import type { KeyType } from '../x509/keys.ts';
import type { CredentialRequest } from './protocol.ts';
import type { ProxyConfig } from './proxy.ts';

/** Holds a SidecarConfig as JSON. */
export const CONFIG_ENV = 'PODTLS_CONFIG';
/** Holds the downward API's `status.podIPs`, separated by commas. */
export const POD_IPS_ENV = 'PODTLS_POD_IPS';

/** The startup probe's script in the image. The sidecar knows the probe's process by it. */
export const PROBE_SCRIPT = '/app/probe.cjs';

export const FILE_NAMES = [
  'tls.crt',
  'tls.key',
  'ca.crt',
  'tls-combined.pem',
  'keystore.p12',
  'truststore.p12',
  'keytab',
  'krb5.conf',
] as const;
export type FileName = (typeof FILE_NAMES)[number];

export const FORMATS = ['pem', 'pkcs12'] as const;
export type Format = (typeof FORMATS)[number];

export const LAYOUTS = ['links', 'files'] as const;

export type Reload =
  | { kind: 'http'; url: string }
  | { kind: 'signal'; signal: NodeJS.Signals; process: string }
  | { kind: 'exec'; command: string }
  | { kind: 'evict' }
  | { kind: 'auto' };

export type ReloadOf<Kind extends Reload['kind']> = Extract<Reload, { kind: Kind }>;

/** How the app comes to trust a new root. */
export const ON_TRUST_CHANGE = ['reload', 'watched', 'evict', 'none'] as const;
export type OnTrustChange = (typeof ON_TRUST_CHANGE)[number];

export interface VerifyPort {
  port: number;
  protocol: 'tls' | 'postgres' | 'mysql' | 'nats';
}

/** What `podtls.io/app` set, as the texts of annotations. It is frozen only to be shown. */
export interface AppliedPreset {
  app: string;
  options: Record<string, string>;
}

export interface CredentialConfig {
  request: CredentialRequest;
  /** Where the sidecar has this credential's volume. It publishes in FILES_SUBDIRECTORY. */
  directory: string;
  keyType: KeyType;
  /** The mode of every file that holds a key. */
  keyMode: number;
  /** The key's owner, if no other user can read it and only a preset says that the app has that user. */
  assumedUser?: number;
  formats: Format[];
  /** Whether to write the files that also hold the public roots. */
  systemTrust?: boolean;
  /** Where the app has the files. Set with `systemTrust`, since one of those files names another. */
  mountPath?: string;
  /** Absent for `links`. */
  layout?: (typeof LAYOUTS)[number];
  fileNames?: Partial<Record<FileName, string>>;
  /** The environment variable that holds the PKCS#12 password. Without it, the password is `changeit`. */
  passwordEnv?: string;
  /** Of the key in the PKCS#12 store. Without it, the alias is `tls`. */
  keyAlias?: string;
  /** Absent for `none`. */
  reload?: Reload;
  /**
   * Which of the app's mounts of the files are writable, and so show a read by its access time. Absent if none is.
   * `mayChown` says that a container may start as root, and could take over the folder.
   */
  writableMounts?: { all: boolean; mayChown: boolean };
  /** Where the sidecar has the volume that it shares with the container that runs the reload command. */
  runnerDirectory?: string;
  /** The ports to check after each change of the files. */
  verifyPorts?: VerifyPort[];
  /** No annotation or preset states `verifyPorts`: they are those that the pod marks as TLS. */
  arePortsInferred?: boolean;
  /** The pod's other TCP ports. A ClientHello harms some servers, so they are tried only as the last step before an eviction. */
  otherPorts?: number[];
  /** The open connections may be the node's, or an exec probe may be what rereads `ca.crt`, so neither excuses an unread key. */
  ignoresConnections?: boolean;
  verifyGraceSeconds?: number;
  preset?: AppliedPreset;
  onTrustChange: OnTrustChange;
  /** An annotation or the preset states `onTrustChange`. */
  isTrustChangeStated?: boolean;
  proxy?: ProxyConfig;
}

export interface IssuerEndpoint {
  /** The name in the issuer's certificate, and in cluster DNS. */
  host: string;
  port: number;
  tokenFile: string;
  /** The issuer's cluster IP and its roots in PEM, as the webhook knew them. `podtls inject` knows neither. */
  address?: string;
  roots?: string;
  /** The same from `podtls-trust`, for a pod that was cut off while they changed. Either file may be absent. */
  addressFile?: string;
  caFile: string;
  /** For the demo, which must not ask the user's name servers. */
  withoutDns?: boolean;
}

export interface SidecarConfig {
  issuer: IssuerEndpoint;
  /** A memory volume that only the sidecar mounts: what it needs after a restart, and what its probe reads. */
  stateDirectory: string;
  metricsPort?: number;
  /** Set with `mode: once`: the process writes the files, notes their expiry in `messageFile`, and exits. */
  once?: { messageFile: string };
  credentials: CredentialConfig[];
}

/**
 * The root of a memory emptyDir is sticky and belongs to root. There, `fs.protected_symlinks` (on in most
 * distributions) lets only a link's owner follow it. So the files are in a folder of the sidecar's own, which
 * the app mounts as a subPath.
 */
export const FILES_SUBDIRECTORY = '.files';

export function fileNameOf(config: Pick<CredentialConfig, 'fileNames'>, file: FileName): string {
  return config.fileNames?.[file] ?? file;
}
