/** Schema pieces that the class and its sources share. */
import { z } from 'zod';
import * as read from '../../shared/annotations/values.ts';
import { InvalidValue } from '../../shared/values/errors.ts';

/** A string that one of our readers turns into a value. */
export function parsed<T>(reader: (text: string) => T): z.ZodType<T, string> {
  return z.string().transform((text, context) => {
    try {
      return reader(text.trim());
    } catch (error) {
      if (!(error instanceof InvalidValue)) throw error;
      context.addIssue(error.message);
      return z.NEVER;
    }
  });
}

export const objectName = parsed(read.objectName);
export const lifetime = parsed(read.lifetime);
