import { collectDefaultMetrics, type Registry } from 'prom-client';

/** Gauges with a counter's suffix, which `promtool check metrics` rejects. Each is the sum of a gauge that stays. */
const MISNAMED = ['nodejs_active_handles_total', 'nodejs_active_requests_total', 'nodejs_active_resources_total'];

/** Node's own metrics, for the issuer and the webhook. They cost too much to run in every sidecar. */
export function collectProcessMetrics(registry: Registry): void {
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 500 });
  for (const name of MISNAMED) registry.removeSingleMetric(name);
}
