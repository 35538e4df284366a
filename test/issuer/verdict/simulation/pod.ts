/** A pod as it really is, with its kubelet. The properties compare what podtls says and does with this. */
import { PODS } from '../../../../kube/resources.ts';
import { bundleDigest } from '../../../../shared/contract/app-report.ts';
import { FILES_VOLUME } from '../../../../shared/contract/injected-pod.ts';
import { INJECTED_LABEL, SIDECAR_NAME } from '../../../../shared/contract/names.ts';
import { formatWritten } from '../../../../shared/contract/once.ts';
import { CONFIG_ENV } from '../../../../shared/contract/sidecar-config.ts';
import { timestamp } from '../../../../shared/process/clock.ts';
import { randomHex, seconds } from './chance.ts';
import { REQUEST, Sidecar } from './sidecar.ts';

export class SimulatedPod {
  uid = randomHex();
  createdAt = Date.now();
  /** The certificate and the roots that the app has in memory. Undefined while it does not run. */
  loaded;
  /** The status of its condition `podtls.io/Healthy`. */
  health;
  isReady = false;
  /** When it last turned Ready, or ceased to be. */
  changedAt = Date.now();
  /** When it will be gone, once it terminates. */
  endsAt;
  cutOffUntil = 0;
  wasReadByPerson = false;
  #starts = 0;
  /** When the app next starts, turns Ready, and reacts to new files. */
  #next = {};

  constructor(workload, name) {
    const { world, namespace, app, labels, owner } = workload;
    Object.assign(this, { workload, namespace, name, app, world });
    this.sidecar = new Sidecar(this);
    const config = { issuer: { host: 'issuer' }, credentials: [{ request: REQUEST, ...app.config }] };
    const env = [{ name: CONFIG_ENV, value: JSON.stringify(config) }];
    world.cluster.put(PODS, {
      metadata: {
        ...{ namespace, name, uid: this.uid, labels: { ...labels, [INJECTED_LABEL]: 'true' } },
        ownerReferences: owner && [{ ...owner, controller: true }],
      },
      spec: {
        initContainers: [{ name: SIDECAR_NAME, env, restartPolicy: app.isOnce ? undefined : 'Always' }],
        containers: [{ name: 'app', volumeMounts: [{ name: FILES_VOLUME }] }],
      },
    });
  }

  /** The certificate that the app would use now. */
  get holds() {
    return this.loaded && (this.app.isLazy ? this.sidecar.files : this.loaded).certificate;
  }

  tick(replicas) {
    const now = Date.now();
    if (!(this.app.isOnce && this.sidecar.files)) this.sidecar.tick(now < this.cutOffUntil ? [] : replicas);
    if (this.endsAt) return;
    if (this.#isDue('start')) this.#start();
    if (this.#isDue('ready')) this.#setReady(true);
    if (this.#isDue('react') && this.loaded) this.#react();
  }

  filesChanged() {
    if (this.#starts === 0) this.#next.start ??= Date.now() + 1000;
    else this.#next.react = Date.now() + seconds(1, 4);
  }

  /** Answers a handshake. */
  serve() {
    if (this.loaded && this.app.isLazy) this.#load(['key']);
    return this.holds;
  }

  crash(downMs) {
    if (!this.loaded || this.endsAt) return;
    this.loaded = undefined;
    this.#next = { start: Date.now() + downMs };
    this.#setReady(false);
    this.sidecar.handshake();
  }

  /** Its readiness probe fails for a while. */
  stall(ms) {
    if (!this.isReady || this.endsAt) return;
    this.#next.ready = Date.now() + ms;
    this.#setReady(false);
  }

  terminate() {
    if (this.endsAt) return;
    this.endsAt = Date.now() + seconds(1, 8);
    const stored = this.#stored();
    this.world.cluster.put(PODS, {
      ...stored,
      metadata: { ...stored.metadata, deletionTimestamp: timestamp(this.endsAt) },
    });
  }

  #isDue(step) {
    if (!(Date.now() >= this.#next[step])) return false;
    delete this.#next[step];
    return true;
  }

  #start() {
    this.#starts++;
    this.startedAt = Date.now();
    this.loaded = {};
    this.#load(['key', 'roots']);
    this.sidecar.handshake();
    this.#next.ready = Date.now() + seconds(1, 8);
    this.#writeStatus();
  }

  #react() {
    this.#load(this.app.takes);
    if (this.app.config.reload.kind === 'signal') this.sidecar.reloaded();
    this.sidecar.handshake();
  }

  #load(parts) {
    const { certificate, roots } = this.sidecar.files;
    if (parts.includes('key')) {
      this.loaded.certificate = certificate;
      this.sidecar.keyRead();
    }
    if (parts.includes('roots')) {
      this.loaded.roots = roots;
      this.sidecar.rootsRead();
    }
  }

  #setReady(isReady) {
    if (isReady !== this.isReady) Object.assign(this, { isReady, changedAt: Date.now() });
    if (isReady) this.sidecar.podTurnedReady();
    this.#writeStatus();
  }

  #writeStatus() {
    const stored = this.#stored();
    const foreign = stored.status?.conditions.filter(({ type }) => type !== 'Ready') ?? [];
    const ready = {
      type: 'Ready',
      status: this.isReady ? 'True' : 'False',
      lastTransitionTime: new Date(this.changedAt),
    };
    const state = this.loaded ? { running: { startedAt: new Date(this.startedAt) } } : { waiting: {} };
    const status = {
      phase: 'Running',
      conditions: [...foreign, ready],
      initContainerStatuses: [{ name: SIDECAR_NAME, started: true, state: this.app.isOnce && this.#onceState() }],
      containerStatuses: [{ name: 'app', state, restartCount: this.#starts - 1 }],
    };
    this.world.cluster.put(PODS, { ...stored, status });
  }

  #onceState() {
    const { certificate, bundle, at } = this.sidecar.files;
    const message = formatWritten(new Map([[REQUEST.credential, { ...certificate, bundle: bundleDigest(bundle) }]]));
    return { terminated: { exitCode: 0, finishedAt: new Date(at), message } };
  }

  #stored() {
    return this.world.cluster.list(PODS, { namespace: this.namespace, name: this.name })[0];
  }
}
