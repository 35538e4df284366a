/** What the webhook, the issuer and the sidecar share about `podtls.io/proxy`. */

export interface ProxyRoute {
  /** On the pod's IPs. */
  tlsPort: number;
  /** On loopback. */
  appPort: number;
}

/** Without a service account, every pod of the namespace. */
export interface ProxyClient {
  namespace: string;
  serviceAccount?: string;
}

export interface ProxyConfig {
  routes: ProxyRoute[];
  /** Unset where no client certificate is asked for. */
  clients?: ProxyClient[];
  /** Over all routes, those in their handshake included. */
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
