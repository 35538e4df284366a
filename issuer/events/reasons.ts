import type { RefusalCode } from '../../shared/contract/refusal.ts';

/** The reasons of Events and of a pod's condition, other than refusals, each with its Event type. */
export const EVENT_TYPES = {
  LifetimeCapped: 'Warning',
  CAExpiring: 'Warning',
  NameLeftOut: 'Warning',
  SubjectDiffers: 'Warning',
  ServedCertificateStale: 'Warning',
  ReloadFailed: 'Warning',
  ReloadNeedsShell: 'Warning',
  KeyUserAssumed: 'Warning',
  ProxyPortTaken: 'Warning',
  AppUnreachable: 'Warning',
  ClientsRefused: 'Warning',
  ConnectFailed: 'Warning',
  VerifyPortSilent: 'Warning',
  TrustStale: 'Warning',
  InitContainerWaiting: 'Warning',
  CertificateExpiring: 'Warning',
  RenewalRefused: 'Warning',
  RenewalOverdue: 'Warning',
  CertificateExpired: 'Warning',
  FilesNotReread: 'Warning',
  FilesChanged: 'Warning',
  AppNotObserved: 'Warning',
  NotReported: 'Warning',
  IssuerFault: 'Warning',
  CredentialsCurrent: 'Normal',
  ReplacementPlanned: 'Normal',
  EvictedForTrust: 'Normal',
  ServedCertificateCurrent: 'Normal',
  EvictedForRenewal: 'Normal',
} as const;

export interface EventContent {
  reason: keyof typeof EVENT_TYPES | RefusalCode;
  message: string;
  /** For an Event about a replica itself: the process that reports it. */
  reportingInstance?: string;
}
