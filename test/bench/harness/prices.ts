// US dollars in us-east-1, January 2027. Upstash's are from its own pages, and AWS's from third parties' summaries.

export const upstash = {
  command: 2e-6,
  freeGigabytes: 200,
  gigabyte: 0.03,
  /** Known of pay-as-you-go and the smallest fixed plan, and assumed of the others. */
  commandsASecond: 10_000,
  fixedPlans: [
    { month: 10, gigabytes: 50 },
    { month: 20, gigabytes: 100 },
    { month: 100, gigabytes: 500 },
    { month: 200, gigabytes: 1000 },
    { month: 400, gigabytes: 5000 },
    { month: 800, gigabytes: 10_000 },
    { month: 1500, gigabytes: 20_000 },
  ],
};

export const aws = {
  readUnit: 0.125e-6,
  writeUnit: 0.625e-6,
  invocation: 0.2e-6,
  gigabyteSecond: 0.0000166667,
  queueRequest: 0.4e-6,
  /** dax.t3.small */
  daxNodeHour: 0.04,
};
