/** Asks the API server about a token, where the published keys cannot decide. */
import type { V1TokenReviewStatus } from '@kubernetes/client-node';
import { TOKEN_AUDIENCE } from '../../../shared/contract/names.ts';
import { Refusal } from '../../../shared/contract/refusal.ts';
import { ConcurrencyLimiter } from '../../budgets/concurrency-limiter.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { boundCaller, type Caller, wrongAudience } from './caller.ts';

export class TokenReviewer {
  readonly #runtime: Runtime;
  /** A caller's namespace is unknown before its TokenReview, so the limiter shares reviews between IP addresses. */
  readonly #limiter = new ConcurrencyLimiter({ what: 'reviews', total: 16, perNamespace: 8, waiting: 512 });

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async review(token: string, address: string): Promise<Caller> {
    const status = await this.#limiter
      .run({ namespace: address }, () => this.#runtime.cluster.reviewToken(token, TOKEN_AUDIENCE))
      .catch((cause) => {
        if (cause instanceof Refusal) throw new Refusal('Overloaded', 'too many tokens are waiting for their review');
        throw new Refusal(
          'Unavailable',
          'the issuer could not have the token reviewed: the API server does not answer it',
          { cause },
        );
      });
    return readReview(status);
  }
}

function readReview({ authenticated, audiences, error = '', user }: V1TokenReviewStatus): Caller {
  if (authenticated ? !audiences?.includes(TOKEN_AUDIENCE) : error.includes('target audiences')) throw wrongAudience();
  if (!authenticated) {
    throw new Refusal(
      'TokenInvalid',
      'the API server does not accept the token: it is malformed or expired, or its pod or service account is deleted',
    );
  }
  const claim = (name: string): string | undefined => user?.extra?.[`authentication.kubernetes.io/${name}`]?.[0];
  const [, namespace, serviceAccount] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(user?.username ?? '') ?? [];
  return boundCaller({
    namespace,
    serviceAccount,
    serviceAccountUid: user?.uid,
    podName: claim('pod-name'),
    podUid: claim('pod-uid'),
    nodeName: claim('node-name'),
  });
}
