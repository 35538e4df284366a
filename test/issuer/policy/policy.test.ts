import { expect, test } from 'vitest';
import { parsePolicy } from '../../../issuer/policy/policy.ts';
import { selects } from '../../../issuer/policy/selector.ts';

const policy = (spec = {}) => parsePolicy('test', { namespaceSelector: {}, source: {}, ...spec });
const expression = (operator, values?) => ({ matchExpressions: [{ key: 'team', operator, values }] });
const [HOUR, DAY] = [3600, 86_400];

test('a spec as people type it reads like a clean one', () => {
  const typed = {
    allow: { dnsPatterns: [' *.Example.COM.\n'], ipRanges: ['2001:DB8:0::/32 '] },
    commonName: '{pod}\n',
    lifetime: { default: ' 1H 30m', max: '1.5d' },
    usages: ['client', 'client'],
  };
  const clean = {
    allow: { dnsPatterns: ['*.example.com'], ipRanges: ['2001:db8::/32'] },
    commonName: '{pod}',
    lifetime: { default: '90m', max: '36h' },
    usages: ['client'],
  };
  expect(policy(typed)).toEqual(policy(clean));
});

test.each([
  [{}, DAY, 7 * DAY],
  [{ max: '1h' }, HOUR, HOUR],
  [{ default: '30d' }, 30 * DAY, 30 * DAY],
  [{ default: '2d', max: '1d' }, DAY, DAY],
])('the lifetimes %j', (lifetime, usual, max) => {
  expect(policy({ lifetime }).lifetime).toEqual({ default: usual, max });
});

test.each([
  [{ namespaceSelector: undefined }, 'spec.namespaceSelector'],
  [{ namespaceSelector: { team: 'a' } }, /spec.namespaceSelector: .*"team"/],
  [{ namespaceSelector: expression('In') }, /matchExpressions\[0\]: In and NotIn need values/],
  [{ namespaceSelector: expression('Exists', ['a']) }, 'take none'],
  [{ allow: { dnsPattern: [] } }, /spec.allow: .*"dnsPattern"/],
  [{ allow: { names: ['service'] } }, /spec.allow.names\[0\]: .*"services"/],
  [{ allow: { ipRanges: ['10.0.0.0/8', 'ten'] } }, 'spec.allow.ipRanges[1]: "ten" is no range'],
  [{ allow: { kerberosServices: ['krbtgt'] } }, "the KDC's own"],
  [{ lifetime: { default: '3600' } }, 'spec.lifetime.default: expected a duration with a unit'],
  [{ lifetime: { max: '5s' } }, 'spec.lifetime.max: expected at least 10s'],
  [{ commonName: '{name}' }, 'spec.commonName'],
  [{ usages: [] }, 'spec.usages'],
])('%j is refused with its field', (spec, message) => {
  expect(() => policy(spec)).toThrow(message);
});

test.each([
  [{}, ['a', 'b', undefined]],
  [{ matchLabels: { team: 'a' } }, ['a']],
  [expression('In', ['b', 'c']), ['b']],
  [expression('NotIn', ['a']), ['b', undefined]],
  [expression('Exists'), ['a', 'b']],
  [expression('DoesNotExist'), [undefined]],
  [{ matchLabels: { team: 'a' }, ...expression('NotIn', ['a']) }, []],
  [{ matchExpressions: [{ key: 'constructor', operator: 'Exists' }] }, []],
])('the selector %j', (namespaceSelector, teams) => {
  const selector = policy({ namespaceSelector }).namespaceSelector;
  expect(['a', 'b', undefined].filter((team) => selects(selector, team ? { team } : {}))).toEqual(teams);
});
