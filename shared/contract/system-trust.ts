/** The files of `podtls.io/system-trust`: the class's bundle with the public roots. They are never renamed. */
export const SYSTEM_BUNDLE = 'system-ca.crt';
export const SYSTEM_TRUSTSTORE = 'system-truststore.p12';
