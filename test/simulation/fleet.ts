import type { App, Deploy } from "./app.ts";
import type { Cloud } from "./cloud.ts";
import { Container } from "./container.ts";
import type { Duty } from "./history.ts";

/** What the library adds to each wait for the rounding of clocks. */
const MARGIN_MS = 2;

/** The containers, by role. One that was killed is replaced when its role is next needed. */
export class Fleet {
  /** The roles that serve the application's own traffic. Only a server takes several requests at once. */
  readonly lambdas: readonly string[];
  readonly servers: readonly string[];
  readonly #cloud: Cloud;
  readonly #deploy: Deploy;
  readonly #apps = new Map<string, App>();
  #started = 0;

  constructor(cloud: Cloud, deploy: Deploy) {
    this.#cloud = cloud;
    this.#deploy = deploy;
    this.lambdas = Array.from({ length: cloud.scenario.lambdas }, (_, i) => `lambda${i}`);
    this.servers = Array.from({ length: cloud.scenario.servers }, (_, i) => `server${i}`);
  }

  get running(): App[] {
    return [...this.#apps.values()].filter(({ container }) => !container.dead);
  }

  app(role: string): App {
    let app = this.#apps.get(role);
    if (!app || app.container.dead) {
      const container = new Container(this.#cloud.world, `${role}.${this.#started++}`, !this.servers.includes(role));
      app = this.#deploy(this.#cloud, container);
      this.#apps.set(role, app);
    }
    return app;
  }

  /** For an invalidation that nobody waited for: it is owed after the wait that a write would have made. */
  oweLater(duties: readonly Duty[], viaOutbox: boolean): void {
    const { world, scenario } = this.#cloud;
    const waitsOutTrust = viaOutbox || scenario.shardLists.length > 1;
    const leaseMs = Math.max(...scenario.leasesMs, ...scenario.tableLeasesMs);
    const waitMs = leaseMs + (waitsOutTrust ? Math.max(...scenario.trustsMs) : 0) + MARGIN_MS;
    world.after(waitMs, () => {
      for (const duty of duties) duty();
    });
  }
}
