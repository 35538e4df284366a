/** What the issuer and a token's process say to each other. Each call gets one answer, in order. */

export type Mechanism = 'CKM_ECDSA' | 'CKM_RSA_PKCS';

export type KeyType = 'EC' | 'RSA';

export type TokenCall =
  | { call: 'open'; module: string; tokenLabel: string }
  | { call: 'login'; pin: string; mayUseFinalTry: boolean }
  | { call: 'findKey'; keyLabel: string; keyType: KeyType }
  /** Shows that the session and the key are still there, without using the key. */
  | { call: 'check' }
  | { call: 'sign'; mechanism: Mechanism; data: Buffer };

export type TokenAnswer = { value?: Buffer } | { error: string };

/** The error of an image that lacks the native addon. */
export const NO_ADDON =
  "the issuer's image has no PKCS#11 support: point the Helm value issuer.image at the PKCS#11 variant";

/** The answer to a login that was not made, because a wrong PIN would have locked the token. */
export const FINAL_TRY = 'CKF_USER_PIN_FINAL_TRY';
