import type { Topics } from '../cache/topics.ts';
import type { Workloads } from '../cache/workloads.ts';
import type { Classes } from '../classes/classes.ts';
import type { PodEvents } from '../events.ts';
import type { IssuerMetrics } from '../metrics.ts';
import type { Runtime } from '../runtime.ts';
import type { Domains } from '../settings.ts';

/** What the handlers of pods' calls work with. */
export interface ApiContext extends Runtime {
  workloads: Workloads;
  classes: Classes;
  topics: Topics;
  events: PodEvents;
  metrics: IssuerMetrics;
  domains: Domains;
  issuerTrust(): string;
}
