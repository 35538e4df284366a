/** The files of `podtls.io/system-trust`: the class's bundle with the public roots. They are never renamed. */
export const SYSTEM_BUNDLE = 'system-ca.crt';
export const SYSTEM_TRUSTSTORE = 'system-truststore.p12';
/** GNU wget has no variable for its roots, only one for a file of settings. */
export const SYSTEM_WGETRC = 'system-wgetrc';
export const SYSTEM_FILES = [SYSTEM_BUNDLE, SYSTEM_TRUSTSTORE, SYSTEM_WGETRC];
