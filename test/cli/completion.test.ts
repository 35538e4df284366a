import { expect, test } from 'vitest';
import { createProgram } from '../../cli/program.ts';
import { CLASSES, DEPLOYMENTS, NAMESPACES } from '../../kube/resources.ts';
import { storedPods } from './stored-pods.ts';

test('each word is completed from the definitions of the command, or from the cluster', async () => {
  const { api, cluster, putPod } = await storedPods();
  putPod('web-0');
  putPod('db-0', { namespace: 'data' });
  cluster.put(NAMESPACES, { metadata: { name: 'data' } });
  cluster.put(CLASSES, { metadata: { name: 'default' } });
  cluster.put(DEPLOYMENTS, { metadata: { namespace: 'shop', name: 'web' } });
  const completed = async (line) =>
    (await api.run('__complete', '--', ...line.split(' '))).stdout.replace(/\t.*/g, '').trimEnd().replaceAll('\n', ' ');
  const expected = {
    c: 'ca completion chart :4',
    _: ':4',
    '-n shop ca r': 'rotate :4',
    'list --un': '--unhealthy :4',
    'ca rotate --kube': '--kubeconfig :4',
    'list -o ': 'text wide json yaml :4',
    'list --output=w': 'wide :4',
    'list --class=': 'default :4',
    'list -A --context ': 'test :4',
    'list -n ': 'data :4',
    'ca export ': 'default :4',
    'completion ': 'bash zsh fish :4',
    'inject -f ': ':0',
    'renew --wait ': 'web-0 :4',
    'renew web-0 ': ':4',
    'explain -ndata ': 'db-0 :4',
    '--namespace=data explain pod/': 'pod/db-0 :4',
    'explain dep': 'deploy/ :6',
    'explain deploy/': 'deploy/web :4',
    'explain --context other ': ':4',
  };
  for (const [line, answer] of Object.entries(expected)) expect(await completed(line), line).toBe(answer);
  api.forbidden = ['pods'];
  expect(await api.run('__complete', '--', 'explain', '')).toEqual({ code: 0, stdout: ':4\n', stderr: '' });
});

test('the help of each command shows an example of it', () => {
  const leavesOf = (command) => (command.commands.length > 0 ? command.commands.flatMap(leavesOf) : [command]);
  for (const command of leavesOf(createProgram({ name: 'podtls' })).filter((each) => each.name() !== '__complete')) {
    let help = '';
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    expect(help).toMatch(new RegExp(`Examples:\\n.*podtls (ca )?${command.name()}`));
  }
});
