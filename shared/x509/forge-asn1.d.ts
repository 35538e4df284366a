// The published types cover only the whole package, whose import costs every sidecar several MiB.
declare module 'node-forge/lib/asn1.js' {
  import type { asn1 as published } from 'node-forge';

  const asn1: Omit<typeof published, 'fromDer'> & {
    fromDer(bytes: string, options: { decodeBitStrings: boolean }): published.Asn1;
    dateToUtcTime(date: Date): string;
    dateToGeneralizedTime(date: Date): string;
  };
  export default asn1;
}
