import type { Browser } from "playwright-core";
import { expect } from "vitest";

export const soon = (look: () => unknown) => expect.poll(look, { timeout: 40_000, interval: 200 });

/** A person at the console. */
export async function visit(browser: Browser, url: string) {
  const page = await browser.newPage({ viewport: { width: 1440, height: 800 } });
  const complaints: string[] = [];
  const origins = new Set<string>();
  page.on("pageerror", (error) => complaints.push(error.message));
  // Whatever the content security policy blocks shows here.
  page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));
  page.on("request", (request) => origins.add(new URL(request.url()).origin));
  await page.goto(url);

  const text = (selector: string) => page.locator(selector).innerText();
  const press = (name: string) => page.getByRole("button", { name }).click();
  return {
    page,
    complaints,
    origins,
    text,
    press,
    number: async (selector: string) => Number.parseFloat((await text(selector)).replace(/[^\d.]/g, "")),
    count: (selector: string) => page.locator(selector).count(),
    notices: () => page.locator("[role=alert] p").allTextContents(),
    async rename(name: string) {
      await page.getByLabel("New name").fill(name);
      await press("Rename");
    },
  };
}
