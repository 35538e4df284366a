export function toPem(label: string, der: Buffer): string {
  const text = der.toString('base64');
  let lines = '';
  for (let at = 0; at < text.length; at += 64) lines += `${text.slice(at, at + 64)}\n`;
  return `-----BEGIN ${label}-----\n${lines}-----END ${label}-----\n`;
}

/** The blocks whose label ends in `label`. Comments, other blocks, indentation and CRLF do not matter. */
export function fromPem(label: string, text: string): Buffer[] {
  return [...text.matchAll(/-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END \1-----/g)]
    .filter(([, found]) => found?.endsWith(label))
    .map(([, , body = '']) => Buffer.from(body, 'base64'));
}
