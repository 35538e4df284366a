const LABEL = /^[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?$/;

/** Lower case and without the trailing dot: the form in which names are compared and signed. */
export function normalizeDnsName(name: string): string {
  return name.trim().toLowerCase().replace(/\.$/, '');
}

export function isDnsLabel(label: string): boolean {
  return LABEL.test(label);
}

/** The rule for the names of Secrets, ConfigMaps and most other Kubernetes objects. */
export function isObjectName(name: string): boolean {
  return name.length <= 253 && name.split('.').every((part) => /^[a-z0-9](?:[-a-z0-9]*[a-z0-9])?$/.test(part));
}

/** A normalised host name. One whose last label is a number is invalid, since clients would read it as an IP. */
export function isDnsName(name: string): boolean {
  return name.length <= 253 && name.split('.').every(isDnsLabel) && !/(?:^|\.)\d+$/.test(name);
}
