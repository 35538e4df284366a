/** Certificates for each CPU-second of the server, over keep-alive connections. */
import { run } from '../../e2e/support/run.ts';
import type { Result } from '../result.ts';
import { cycle, inParallel, interleaved, percentile } from '../sampling.ts';
import { Client } from './client.ts';
import type { Member } from './fleet.ts';
import { type Running, startCfssl, startIssuer } from './programs.ts';
import { askCertificate, askCfssl, askOffer, csrFor } from './protocol.ts';
import type { Stage } from './stage.ts';

const CONNECTIONS = 32;
/** Enough that no pod uses up its budget. */
const PODS = 1000;
const WARM_UP_ROUNDS = 3;

export async function issue(stage: Stage): Promise<Result[]> {
  const pods = await stage.fleet.take(Math.min(stage.pods, PODS));
  const csrs = new Map<Member, string>();
  const contender = ({ server, peer }: Running, ask: (client: Client, pod: Member, csr: string) => Promise<void>) => {
    const client = new Client(server.port, peer);
    return { server, client, ask: (pod: Member) => ask(client, pod, csrs.get(pod) ?? '') };
  };

  const cfssl = contender(await startCfssl(stage), (client, _pod, csr) => askCfssl(client, csr));
  const issuers: (typeof cfssl)[] = [];
  for (const node of stage.nodes) {
    const issuer = contender(await startIssuer(stage, node), askCertificate);
    await inParallel(pods, CONNECTIONS, async (pod) => csrs.set(pod, await csrFor(await askOffer(issuer.client, pod))));
    issuers.push(issuer);
  }

  const measure = async ({ server, ask }: typeof cfssl) => {
    const [cpu, latencies] = await server.cpuDuring(() => inParallel(cycle(pods, stage.requests), CONNECTIONS, ask));
    return { micros: cpu / stage.requests, p99: percentile(latencies, 0.99) };
  };
  await interleaved([cfssl, ...issuers], WARM_UP_ROUNDS, measure);
  const medianOf = await interleaved([cfssl, ...issuers], stage.rounds, measure);
  const opensslMicros = await verifyAndSignMicros();

  return issuers.map((issuer, index) => {
    const [ours, theirs] = [medianOf(issuer), medianOf(cfssl)];
    const ratioToCfssl = theirs.micros / ours.micros;
    return {
      name: 'issue',
      node: stage.nodes[index]?.major,
      figures: {
        certificatesPerCpuSecond: 1e6 / ours.micros,
        cfsslCertificatesPerCpuSecond: 1e6 / theirs.micros,
        cpuMicros: ours.micros,
        cfsslCpuMicros: theirs.micros,
        opensslCpuMicros: opensslMicros,
        p99Ms: ours.p99,
        cfsslP99Ms: theirs.p99,
        ratioToCfssl,
      },
      targets: { 'at least 0.75 times cfssl': ratioToCfssl >= 0.75 },
    };
  });
}

/** The limit: no issuer can do with less than one verification and one signature. */
async function verifyAndSignMicros(): Promise<number> {
  const output = await run(['openssl', 'speed', '-mr', '-seconds', '1', 'ecdsap256']);
  const [, signs, verifications] = /^\+F4:\d+:256:([\d.]+):([\d.]+)/m.exec(output) ?? [];
  return 1e6 / Number(signs) + 1e6 / Number(verifications);
}
