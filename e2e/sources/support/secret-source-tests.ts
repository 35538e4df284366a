import { X509Certificate } from 'node:crypto';
import { expect, test } from 'vitest';
import { openssl } from '../../../test/support/openssl.ts';
import { outsideCa, prefixed } from '../../../test/support/outside-ca.ts';
import { applyExample } from '../../support/apply-example.ts';
import { eventually, isReady, type Namespace, nodeImage } from '../../support/index.ts';
import { eventOf } from './events.ts';

export const SECRET_NAMESPACES = ['shop', 'blog', 'vault'];

export function secretTests(listed: Record<string, Namespace>) {
  const ca = outsideCa();
  const putSecret = (ns: Namespace, name: string, labels: Record<string, string>, host: string) => {
    const metadata = { name, labels: prefixed(labels) };
    return ns.apply({
      apiVersion: 'v1',
      kind: 'Secret',
      type: 'kubernetes.io/tls',
      metadata,
      data: ca.secretData(host),
    });
  };
  const putClass = (name: string, secret: object) => {
    const spec = { namespaceSelector: {}, source: { secret } };
    return listed.shop.apply({ apiVersion: 'podtls.io/v1alpha1', kind: 'CredentialClass', metadata: { name }, spec });
  };

  test('the example waits for one Secret, converts it, and serves each update', async () => {
    const { shop } = listed;
    const labels = { class: 'purchased', service: 'web' };
    await shop.trust();
    await applyExample(shop, 'secrets/web.yaml', await shop.cluster.load(nodeImage()));
    expect(await eventOf(shop, 'web', 'WaitingForSecret')).toContain(
      'podtls.io/class=purchased, podtls.io/service=web',
    );
    await putSecret(shop, 'web-tls', labels, 'first.example.com');
    await shop.ready('web');

    const [ip] = await shop.podIPs('web');
    const serves = (host: string) =>
      eventually(() => {
        return shop.cluster.network.request(`https://${ip}:8443/`, { ca: ca.cert, servername: host });
      });
    expect((await serves('first.example.com')).text).toBe('hello\n');

    await putSecret(shop, 'web-tls', labels, 'second.example.com');
    expect((await serves('second.example.com')).text).toBe('hello\n');
    const store = Buffer.from(await shop.exec('web', ['base64', '/var/run/podtls/keystore.p12']), 'base64');
    const opened = openssl(['pkcs12', '-in', 'store', '-passin', 'pass:changeit', '-nokeys'], { store });
    expect(new X509Certificate(opened).subject).toBe('CN=second.example.com');

    await putSecret(shop, 'web-copy', labels, 'third.example.com');
    expect(await eventOf(shop, 'web', 'SecretAmbiguous')).toContain('(web-copy, web-tls)');
    expect((await serves('second.example.com')).text).toBe('hello\n');
  });

  test("a namespace cannot get another's Secret", async () => {
    const { shop, blog, vault } = listed;
    const unlisted = await shop.cluster.namespace({ name: 'unlisted' });
    await putClass('shared', { namespace: 'vault' });
    await putClass('own', {});
    await putSecret(vault, 'of-shop', { class: 'shared', service: 'api', namespace: 'shop' }, 'shop.example.com');
    await putSecret(vault, 'of-nobody', { class: 'shared', service: 'api' }, 'nobody.example.com');
    await putSecret(shop, 'private', { class: 'own', service: 'api', namespace: 'blog' }, 'private.example.com');
    await putSecret(unlisted, 'unread', { class: 'own', service: 'api' }, 'unread.example.com');

    const annotations = prefixed({ class: 'shared', names: 'service=api' });
    const both = { ...annotations, 'own.podtls.io/class': 'own', 'own.podtls.io/names': 'service=api' };
    await blog.trust();
    await blog.createPod({ name: 'api', annotations: both, labels: { 'podtls.io/namespace': 'shop' } });
    await unlisted.createPod({ name: 'api', annotations: prefixed({ class: 'own', names: 'service=api' }) });
    await shop.startPod({ name: 'api', annotations });
    expect(new X509Certificate(await shop.readFile('api', '/var/run/podtls/tls.crt')).subject).toBe(
      'CN=shop.example.com',
    );

    await eventually(async () => {
      const said = (await blog.events('api')).map(({ message }) => message).join('\n');
      expect(said).toMatch(/no Secret in namespace vault .*podtls\.io\/namespace=blog/);
      expect(said).toContain('no Secret in namespace blog');
    });
    expect(isReady(await blog.get('Pod', 'api'))).toBe(false);
    expect(await eventOf(unlisted, 'api', 'ClassNotAllowed')).toContain('secretSource.namespaces');
    const asIssuer = unlisted.as('system:serviceaccount:podtls:podtls-issuer');
    await expect(asIssuer.list('Secret')).rejects.toMatchObject({ status: 403 });
    await Promise.all([blog, unlisted].map((ns) => ns.delete('Pod', 'api')));
  });
}
