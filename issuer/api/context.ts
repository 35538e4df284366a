import type { AnyInformer } from '../../kube/informer.ts';
import type { FairQueue } from '../budgets/fair-queue.ts';
import type { LiveReads } from '../cache/live-reads.ts';
import type { Topics } from '../cache/topics.ts';
import type { Workloads } from '../cache/workloads.ts';
import type { ClassController } from '../controllers/class/controller.ts';
import type { HealthController } from '../controllers/pods/health.ts';
import type { EventRecorder } from '../events/recorder.ts';
import type { Runtime } from '../runtime/runtime.ts';
import type { Domains } from '../runtime/settings.ts';
import type { IssuerMetrics } from './metrics.ts';

/** What the handlers of pods' calls work with. */
export interface ApiContext extends Runtime {
  workloads: Workloads;
  classes: ClassController;
  topics: Topics;
  events: EventRecorder;
  metrics: IssuerMetrics;
  domains: Domains;
  /** The caches without which no pod is served. */
  essential: AnyInformer[];
  /** The queue in which the CPU work of each call waits for its namespace's turn. */
  cpu: FairQueue;
  liveReads: LiveReads;
  health: HealthController;
  issuerBundle(): string;
}
