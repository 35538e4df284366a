// Takes about 80 s.
import { expect, test } from 'vitest';
import { applyObjects, askPrometheus, exampleObjects, readyPodOf } from '../support/app-examples.ts';
import { CURL, expectStrangerRefused, HELLO } from '../support/example-clients.ts';
import { attempt, eventually, sharedCluster, tools } from '../support/index.ts';

test('Prometheus scrapes by pod IP over mutual TLS through three renewals, and scrapes podtls', async () => {
  const cluster = await sharedCluster();
  const ns = await cluster.namespace({ prefix: 'prometheus', podSecurity: 'baseline' });
  await applyObjects(ns, await exampleObjects(ns, 'prometheus', '33s'));
  const [prometheus, target] = await Promise.all([readyPodOf(ns, 'prometheus'), readyPodOf(ns, 'target')]);
  const ask = (path) => askPrometheus(ns, path);
  const query = async (text) => (await ask(`query?query=${encodeURIComponent(text)}`)).result;
  const number = async (text) => Number((await query(text))[0]?.value[1]);

  const { yaml } = await ask('status/config');
  expect(yaml).not.toMatch(/server_name|insecure_skip_verify: true/);
  await expect(cluster.network.request(`https://${target.ip}:8443`, { ca: await ns.trust() })).resolves.toMatchObject({
    status: 400,
    text: expect.stringContaining('No required SSL certificate'),
  });
  await expect(cluster.network.request(`http://${prometheus.ip}:9090/-/ready`)).rejects.toThrow();
  const scraper = { ...HELLO, command: `${CURL} -f "https://$HOST:8443"`, refusal: /error: 403/ };
  await expectStrangerRefused(ns, 'default', scraper, [target.ip]);

  // The target names the serial that each scrape showed it, so four series are three renewals on new connections.
  await eventually(
    async () => {
      const seen = `count(last_over_time(scraper_info{subject="CN=${ns.name}/prometheus"}[10m]))`;
      expect(await number(seen)).toBeGreaterThanOrEqual(4);
      expect(await number(`podtls_reloads_total{pod="${target.name}",result="success"}`)).toBeGreaterThanOrEqual(3);
    },
    { timeout: 200_000, interval: 3000 },
  );
  expect(await query('min_over_time(up{job="mutual-tls"}[10m])')).toMatchObject([
    { metric: { instance: `${target.ip}:8443` }, value: [expect.anything(), '1'] },
  ]);
  expect(await number(`podtls_served_certificate_stale{pod="${target.name}"}`)).toBe(0);
  expect(await number(`podtls_certificate_lifetime_seconds{pod="${target.name}"}`)).toBeLessThanOrEqual(33);
  expect(await number('sum(podtls_issuances_total{class="default",result="success"})')).toBeGreaterThanOrEqual(6);
  expect(await number('sum(podtls_admissions_total{result="injected"})')).toBeGreaterThanOrEqual(2);

  const [promtool] = await tools('promtool');
  const { activeTargets } = await ask('targets?state=active');
  for (const container of ['issuer', 'webhook', 'podtls']) {
    const { scrapeUrl } = activeTargets.find(({ labels, health }) => labels.container === container && health === 'up');
    const input = (await cluster.network.request(scrapeUrl)).text;
    expect(await attempt([promtool, 'check', 'metrics'], { input })).toEqual({ code: 0, stdout: '', stderr: '' });
  }
});
