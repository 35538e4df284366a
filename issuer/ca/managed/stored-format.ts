/** How a CA is stored: as JSON under one key of a Secret. Every later release must open what this one writes. */

import { createPrivateKey, type KeyObject, X509Certificate } from 'node:crypto';
import { z } from 'zod';
import { InvalidValue } from '../../../shared/values/errors.ts';
import { describeIssue } from '../../../shared/values/schema-issue.ts';
import { rootId, type Validity, validityOf } from '../../../shared/x509/certificate.ts';

export const CA_KEY = 'ca.json';
const VERSION = 1;

// Loose, so that fields which a later release adds survive a write by this one.
const storedGeneration = z.looseObject({
  /** PEM. */
  certificate: z.string(),
  /** PKCS#8 in PEM, and not encrypted. */
  key: z.string(),
  createdAt: z.iso.datetime(),
  /** Absent until the root has been published. While it waits, the latest time at which it starts to sign. */
  signsFrom: z.iso.datetime().optional(),
  /** When the last leaf from before its publication expires. Release 0.1.0 does not write it. */
  earliestSwitch: z.iso.datetime().optional(),
  /** An admin asked for this rotation, so the root signs as soon as no pod is behind. Release 0.1.0 does not write it. */
  onDemand: z.boolean().optional(),
});

const storedCa = z.looseObject({
  version: z.literal(VERSION),
  /** Oldest first. */
  generations: z.array(storedGeneration).min(1),
  /** The last value of the rotate annotation that was acted on. */
  rotateRequest: z.string().optional(),
  /** The longest leaf that policy has allowed since a root was last published. */
  longestLeafSeconds: z.number().nonnegative().default(0),
  /** The IDs of roots that were dropped on demand, which tells them from a mistyped ID. */
  dropped: z.array(z.string()).default([]),
});

export type StoredGeneration = z.output<typeof storedGeneration>;

export interface Generation extends Validity {
  id: string;
  root: X509Certificate;
  key: KeyObject;
  createdAt: number;
  signsFrom?: number;
  earliestSwitch?: number;
  stored: StoredGeneration;
}

export interface Ca {
  generations: Generation[];
  rotateRequest?: string;
  longestLeafMs: number;
  dropped: string[];
  unknownFields?: object;
}

export const NO_CA: Ca = { generations: [], longestLeafMs: 0, dropped: [] };

/** Throws InvalidValue. No message quotes the text, which holds keys. */
export function readCa(text: string): Ca {
  const json = attempt(`its key ${CA_KEY} is missing or is not JSON`, () => JSON.parse(text));
  if (json?.version > VERSION)
    throw new InvalidValue(`it has format version ${Number(json.version)}, from a newer podtls`);
  const result = storedCa.safeParse(json);
  if (!result.success) throw new InvalidValue(describeIssue(result.error));
  const { version: _, generations, rotateRequest, longestLeafSeconds, dropped, ...unknownFields } = result.data;
  const longestLeafMs = longestLeafSeconds * 1000;
  return { generations: generations.map(openGeneration), rotateRequest, longestLeafMs, dropped, unknownFields };
}

export function writeCa({ generations, rotateRequest, longestLeafMs, dropped, unknownFields }: Ca): string {
  return JSON.stringify({
    version: VERSION,
    ...unknownFields,
    // The ID is there for an admin to read.
    generations: generations.map(({ id, stored }) => ({ id, ...stored })),
    rotateRequest,
    longestLeafSeconds: Math.ceil(longestLeafMs / 1000),
    dropped,
  });
}

export function openGeneration(stored: StoredGeneration): Generation {
  const root = attempt('a certificate in it is damaged', () => new X509Certificate(stored.certificate));
  const key = attempt('a key in it is damaged', () => createPrivateKey(stored.key));
  if (!root.checkPrivateKey(key) || !root.verify(root.publicKey))
    throw new InvalidValue('a key in it does not belong to its certificate');
  return {
    id: rootId(root),
    root,
    key,
    ...validityOf(root),
    createdAt: Date.parse(stored.createdAt),
    signsFrom: timeOf(stored.signsFrom),
    earliestSwitch: timeOf(stored.earliestSwitch),
    stored,
  };
}

export interface Schedule {
  signsFrom?: number;
  earliestSwitch?: number;
  onDemand?: boolean;
}

/** Returns `generation` itself if it has this schedule already. */
export function withSchedule(generation: Generation, { signsFrom, earliestSwitch, onDemand }: Schedule): Generation {
  const iso = (time?: number): string | undefined => (time === undefined ? undefined : new Date(time).toISOString());
  const change = { signsFrom: iso(signsFrom), earliestSwitch: iso(earliestSwitch), onDemand };
  if (Object.entries(change).every(([field, value]) => generation.stored[field] === value)) return generation;
  const times = { signsFrom: timeOf(change.signsFrom), earliestSwitch: timeOf(change.earliestSwitch) };
  return { ...generation, ...times, stored: { ...generation.stored, ...change } };
}

function timeOf(text: string | undefined): number | undefined {
  return text === undefined ? undefined : Date.parse(text);
}

function attempt<T>(problem: string, read: () => T): T {
  try {
    return read();
  } catch {
    throw new InvalidValue(problem);
  }
}
