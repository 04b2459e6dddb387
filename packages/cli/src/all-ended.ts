/** As `Promise.all`, but nothing is still running when it throws. A late call could otherwise outlive the clean-up. */
export async function allEnded<T>(work: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(work);
  return Promise.all(work);
}
