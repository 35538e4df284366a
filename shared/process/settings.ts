import { InvalidValue, messageOf } from '../values/errors.ts';

/** Reads the JSON that the chart or the webhook put in a variable. Its writer has checked it. */
export function readSettings<T>(environment: NodeJS.ProcessEnv, name: string): T {
  const text = environment[name];
  if (!text) throw new InvalidValue(`the environment variable ${name} is not set`);
  try {
    return JSON.parse(text) as T;
  } catch (error) {
    throw new InvalidValue(`the environment variable ${name} is not JSON: ${messageOf(error)}`);
  }
}
