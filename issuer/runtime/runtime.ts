import type { Cluster } from '../../kube/cluster.ts';
import type { Clock } from '../../shared/process/clock.ts';
import type { Log } from '../../shared/process/log.ts';
import type { CheckedClock } from './checked-clock.ts';
import type { ReplicaProblems } from './replica-problems.ts';
import type { IssuerSettings } from './settings.ts';

/** The issuer's dependencies, passed to every part that does I/O. */
export interface Runtime {
  /** It refuses writes while the clock is off. */
  cluster: Cluster;
  settings: IssuerSettings;
  clock: Clock;
  /** The same clock, for those who ask whether it is right. */
  checkedClock: CheckedClock;
  log: Log;
  /** Writes whatever the log's level is. */
  auditLog: Log;
  replicaProblems: ReplicaProblems;
  /** Aborts when the issuer stops. */
  signal: AbortSignal;
}
