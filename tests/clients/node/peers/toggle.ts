// benchmarks/steps/toggle.vsm in XState. Takes a number of steps, and prints the count and the seconds.

import { assign, createActor, setup } from "xstate";

type Event = { type: "switch_on"; weight: number } | { type: "switch_off" };

const LIMIT = 1_000_000_000_000;
const EVENTS: Event[] = [1, 2, 3, 4, 5, 6, 7, 8].flatMap((weight): Event[] => [
  { type: "switch_on", weight },
  { type: "switch_off" },
]);

const toggle = setup({ types: { context: {} as { count: number }, events: {} as Event } }).createMachine({
  context: { count: 0 },
  initial: "off",
  states: {
    off: {
      on: {
        switch_on: {
          target: "on",
          guard: ({ context, event }) => event.weight !== 7 && context.count + event.weight <= LIMIT,
          actions: assign({ count: ({ context, event }) => context.count + event.weight }),
        },
      },
    },
    on: { on: { switch_off: "off" } },
  },
});

function play(steps: number): [count: number, seconds: number] {
  const actor = createActor(toggle).start();
  const began = performance.now();
  for (let position = 0; position < steps; position++) {
    actor.send(EVENTS[position % EVENTS.length]);
  }
  return [actor.getSnapshot().context.count, (performance.now() - began) / 1000];
}

const steps = Number(process.argv[2]);
// The first run warms the compiler up.
play(steps);
console.log(JSON.stringify(play(steps)));
