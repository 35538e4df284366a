// Takes about 5 s. It needs no cluster: it reads what Helm 3 and Helm 4 render.
import { describe, expect, test } from 'vitest';
import { parsePresets } from '../../cli/presets-file.ts';
import { BUILT_IN_PRESETS } from '../../shared/annotations/presets.ts';
import { helms, render } from '../support/chart.ts';

const EVERY_OPTION = `
presets:
  gone:
  empty: {}
  base:
    class: corp.internal
    names: "pod, services, dns={pod}.example.com"
    lifetime: 1h30m
    usages: server, client
    key-type: rsa-2048
    format: pem,pkcs12
    layout: files
    trust-only: false
    system-trust: "true"
    pkcs12-password-secret: stores/password
    mount-path: /home/app/.tls
    containers: app
    file-names: tls.crt=server.crt, tls.key=server.key
    key-mode: "0640"
    reload: |
      exec:echo "$(HOME)" $$ '\\u0024'
    reload-container: app
    verify-port: 8443
    verify-grace: 30s
    on-trust-change: reload
    proxy: 8443:8080/h2/proxy-protocol, 9443:9090
    connect: 5432:db.shop.svc:5432/postgres, 6379:[fd00::1]:6380
    pkcs12-alias: user
    proxy-clients: monitoring/prometheus, shop/*
    proxy-max-connections: 100
    kerberos-services: HTTP,host
    run-as-user: 1000770000
  hook: { reload: "http://127.0.0.1:8080/-/reload", verify-port: none, format: }
`;

const MISTAKES = {
  relaod: 'evict',
  app: 'nginx',
  reload: 'signal:HUP',
  'verify-port': '84430',
  'verify-grace': 30,
  lifetime: '5s',
  proxy: '8443:8080/http2',
  connect: 'db:5432',
  'key-mode': 0o640,
  format: ['pem'],
  names: 'pods',
  'mount-path': 'tls',
  'on-trust-change': 'restart',
  'run-as-user': 'nginx',
};

describe.each(await helms())('Helm $major', ({ helm }) => {
  async function settingsText(values: object | string): Promise<string> {
    const objects = await render(helm, values);
    const webhook = objects.find(({ kind, metadata }) => kind === 'Deployment' && metadata.name === 'podtls-webhook');
    return webhook.spec.template.spec.containers[0].env[0].value;
  }

  test('the webhook gets the presets that the command reads, with nothing for the kubelet to expand', async () => {
    const text = await settingsText(EVERY_OPTION);
    expect(JSON.parse(text).injection.presets).toEqual(parsePresets({ name: 'values.yaml', text: EVERY_OPTION }));
    expect(text).not.toContain('$');
  });

  test('the built-in presets are in the form of the value', async () => {
    expect(JSON.parse(await settingsText({ presets: BUILT_IN_PRESETS })).injection.presets).toEqual(BUILT_IN_PRESETS);
  });

  test('each mistake stops the install, and is named', async () => {
    const presets = { base: MISTAKES, Upper: {}, remote: { reload: 'http://example.com/reload' } };
    const said = await render(helm, { presets }).catch(({ message }) => message.replace(/^.*\n/, ''));
    for (const name of [...Object.keys(MISTAKES), 'Upper', 'remote'])
      expect(said).toMatch(new RegExp(`[./' "]${name}\\b`));
  });
});
