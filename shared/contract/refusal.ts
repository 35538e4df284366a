/**
 * Every reason for which the issuer refuses a call. A code is the wire code, the Event's reason and a metric label at once.
 * `waiting` marks those that usually clear by themselves.
 */
export const REFUSALS = {
  MalformedRequest: { status: 400 },
  RequestTooLarge: { status: 413 },
  UnknownRoute: { status: 404 },

  TokenMissing: { status: 401 },
  TokenInvalid: { status: 401 },
  TokenWrongAudience: { status: 401 },
  TokenNotBound: { status: 401 },
  PodGone: { status: 403 },
  NodeMismatch: { status: 403 },
  NamespaceNotOptedIn: { status: 403 },

  ClassNotFound: { status: 409, waiting: true },
  ClassNotReady: { status: 409, waiting: true },
  ClassNotAllowed: { status: 403 },
  OptionNotSupported: { status: 403 },
  NameNotAllowed: { status: 403 },
  UsageNotAllowed: { status: 403 },
  TooManyNames: { status: 403 },
  HostsInvalid: { status: 403 },
  SecretAmbiguous: { status: 409 },
  SecretInvalid: { status: 409 },

  WaitingForPodIP: { status: 409, waiting: true },
  WaitingForService: { status: 409, waiting: true },
  WaitingForAddress: { status: 409, waiting: true },
  WaitingForNode: { status: 409, waiting: true },
  WaitingForListener: { status: 409, waiting: true },
  WaitingForHosts: { status: 409, waiting: true },
  WaitingForSecret: { status: 409, waiting: true },

  CsrMalformed: { status: 400 },
  CsrBadSignature: { status: 400 },
  CsrWeakKey: { status: 400 },
  /** Also the answer when the names changed between the two steps: the sidecar starts again at the first. */
  CsrMismatch: { status: 403 },
  CsrForbiddenExtension: { status: 403 },

  SignerDenied: { status: 502 },
  SignerFailed: { status: 502 },
  SignerTimeout: { status: 504 },
  SignerAnswerInvalid: { status: 502 },
  KerberosFailed: { status: 502 },

  EvictionDisabled: { status: 403 },
  EvictionBlocked: { status: 409 },

  /** A bug in the issuer, whose log has the stack. */
  InternalError: { status: 500 },

  Throttled: { status: 429 },
  Overloaded: { status: 503 },
  /** The issuer could not check: it is starting or stopping, or the API server does not answer. */
  Unavailable: { status: 503 },
} as const satisfies Record<string, { status: number; waiting?: true }>;

export type RefusalCode = keyof typeof REFUSALS;

/** `message` is safe for the caller and says how to fix it; `cause` is for the log alone. */
export class Refusal extends Error {
  readonly code: RefusalCode;

  constructor(code: RefusalCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }

  get status(): number {
    return REFUSALS[this.code].status;
  }

  get waiting(): boolean {
    return 'waiting' in REFUSALS[this.code];
  }
}
