/** Draws from `Math.random`, which `seed` makes repeatable for the simulation and the code under test alike. */

/** Returns its undo. */
export function seed(value) {
  const real = Math.random;
  let state = Math.imul(value, 0x9e3779b1) >>> 0;
  Math.random = () => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return state / 2 ** 32;
  };
  return () => {
    Math.random = real;
  };
}

export const chance = (probability) => Math.random() < probability;
export const between = (least, most) => least + Math.floor(Math.random() * (most - least + 1));
export const seconds = (least, most) => between(least, most) * 1000;
export const pick = (items) => items[between(0, items.length - 1)];
export const randomHex = () => between(2 ** 28, 2 ** 32 - 1).toString(16);
