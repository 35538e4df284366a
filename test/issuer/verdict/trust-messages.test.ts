import { expect, test } from 'vitest';
import { breakageOf } from '../../../issuer/verdict/trust-messages.ts';

const EARLIEST = '2030-01-08T00:00:00Z';
const LAST_SAFE = '2039-11-16T12:00:00Z';

test.each([
  ['on demand', EARLIEST, LAST_SAFE, true],
  ['that is forced', EARLIEST, EARLIEST, false],
  ['on schedule', undefined, LAST_SAFE, false],
])(
  'a pod that is behind in a rotation %s is told whether it holds that up',
  (_kind, earliestSwitchAt, signsFrom, holds) => {
    const roots = [{ id: 'a41e77c05b39d8f2', role: 'next' as const, signsFrom, notAfter: '2044-12-28T00:00:00Z' }];
    const message = breakageOf({ earliestSwitchAt, roots });
    expect(message).toContain(`will fail from ${signsFrom}`);
    expect(message.includes('holds up the rotation')).toBe(holds);
  },
);
