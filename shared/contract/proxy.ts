/** What the webhook, the issuer and the sidecar share about `podtls.io/proxy` and `podtls.io/connect`. */

/** What each allowed connection adds to the sidecar's memory limit: its sockets, and its share of the buffers. */
export const PROXY_MIB_PER_CONNECTION = 0.08;

/** The ports above Linux's ephemeral ones, which the kernel hands to nobody by itself. */
export const HIGH_PORTS = { first: 61_000, count: 4536 };

export interface ProxyRoute {
  /** On the pod's IPs. */
  tlsPort: number;
  /** On loopback. */
  appPort: number;
  /** What the app speaks, for ALPN. */
  protocol?: 'h2' | 'http1';
  /** The app expects a PROXY version 2 header. */
  proxyProtocol?: true;
}

export interface ConnectRoute {
  /** On loopback. */
  localPort: number;
  /** A DNS name or an IP address, which the server's certificate must have. */
  host: string;
  port: number;
  protocol?: 'postgres';
}

/** The one request that the sidecar makes in place of one of the kubelet's probes. */
export type ProbeRequest =
  | { kind: 'tcp' }
  | { kind: 'grpc'; service: string }
  | { kind: 'http' | 'h2'; path: string; headers: [name: string, value: string][] };

export interface ForwardedProbe {
  /** What the kubelet asks for on the probes' port. */
  path: string;
  /** Names the route. */
  tlsPort: number;
  /** The port that the user's probe has, for the Host header. */
  statedPort: number;
  timeoutSeconds: number;
  request: ProbeRequest;
}

/** Without a service account, every pod of the namespace. */
export interface ProxyClient {
  namespace: string;
  serviceAccount?: string;
}

export interface ProxyConfig {
  routes: ProxyRoute[];
  connect?: ConnectRoute[];
  /** The TLS ports that are free on loopback too. */
  loopbackPorts?: number[];
  /** The app's ports that the sidecar keeps closed on the pod's IPs, so that nobody gets round `clients`. */
  heldPorts?: number[];
  /** The app's ports that the app itself may have on the pod's IPs, since the sidecar has them there for no credential. */
  portsOnPodIp?: number[];
  probes?: { port: number; list: ForwardedProbe[] };
  /** Unset where no client certificate is asked for. */
  clients?: ProxyClient[];
  /** Over all routes, in both directions. */
  maxConnections: number;
}

/** From the issuer: how a proxy tells which pod a client certificate belongs to. */
export interface ClientIdentityRules {
  /** PEM. The CAs whose keys podtls holds for the class. Only a certificate that one of them signed itself counts. */
  signers: string;
  clusterDomain: string;
  trustDomain: string;
  /** Whether the class's common names are `NAMESPACE/SERVICEACCOUNT`. */
  commonNames: boolean;
}

/** Why connections fail although the certificate is in order. Each is a cause with its fix. */
export interface ProxyProblems {
  /** The sidecar cannot open one of its ports. */
  portTaken?: string;
  appUnreachable?: string;
  /** Callers that `proxy-clients` may well list are refused. */
  clientsRefused?: string;
  connectFailed?: string;
}
