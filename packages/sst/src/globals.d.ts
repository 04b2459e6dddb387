/**
 * An outline of the SST globals that this package uses, so that it compiles without SST's sources. It is not built into
 * `dist`: the published declarations name the globals, and get SST's own types in the user's project. The stack test
 * checks this package against those.
 *
 * At deploy time SST bundles `sst.config.ts` with all that it imports, node_modules included, and supplies `sst` and
 * `aws` to each `.js` and `.ts` file. It skips `.mjs` and `.cjs`, so this package must be published as `.js`.
 */

declare namespace $util {
  type Input<T> = T | Output<T>;
  interface Output<T> {
    apply<U>(callback: (value: T) => Input<U>): Output<U>;
  }
  function secret<T>(value: Input<T>): Output<T>;
}

declare const $app: { name: string; stage: string };
declare function $resolve<A, B>(values: [$util.Input<A>, $util.Input<B>]): $util.Output<[A, B]>;
declare function $jsonStringify(value: unknown): $util.Output<string>;

declare namespace sst.aws {
  class Named {
    constructor(name: string, args?: object);
    readonly name: $util.Output<string>;
    readonly arn: $util.Output<string>;
  }
  interface FunctionArgs {
    handler: string;
    [setting: string]: unknown;
  }
  interface FunctionPermissionArgs {
    actions: string[];
    resources: $util.Input<string>[];
  }
  // biome-ignore lint/suspicious/noShadowRestrictedNames: SST chose the name
  class Function extends Named {}
  class CronV2 extends Named {}
  class SnsTopic extends Named {}
  class Queue extends Named {
    readonly url: $util.Output<string>;
    readonly nodes: { queue: Named };
  }
  class Dynamo extends Named {
    static get(name: string, tableName: string): Dynamo;
    readonly nodes: {
      table: {
        streamEnabled: $util.Output<boolean>;
        streamArn: $util.Output<string>;
        globalSecondaryIndexes: $util.Output<{ name: string }[] | undefined>;
      };
    };
  }
}

declare const aws: {
  getRegionOutput(): { region: $util.Output<string> };
  lambda: { EventSourceMapping: new (name: string, args: object) => { readonly uuid: $util.Output<string> } };
  sns: { TopicSubscription: typeof sst.aws.Named };
  cloudwatch: { Dashboard: typeof sst.aws.Named; MetricAlarm: typeof sst.aws.Named };
};
