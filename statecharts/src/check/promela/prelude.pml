#define NONE 32000
#define ROUNDS 10000

// Kinds of state. Those from HISTORY on are pseudostates.
#define COMPOUND 0
#define PARALLEL 1
#define HISTORY 2
#define DEEP_HISTORY 3
#define JUNCTION 4
#define POINT 5

// What a step looks for next: an event's transitions, a way on from a pseudostate, or those with no trigger.
#define START 0
#define EVENT 1
#define PASS 2
#define EVENTLESS 3
#define REST 4

// Causes. The messages come after NOTHING.
#define NOTHING 0
#define TIMEOUT (MESSAGES + 1)
#define DONE (TIMEOUT + TRANSITIONS)
#define RAISED (DONE + TOP)

// Tasks: one of these, plus a state or a transition.
#define LEAVE 0
#define ENTER TOP
#define EFFECT (2 * TOP + 1)

bit on[TOP];             // the active states
bit entered[TOP + 1];    // those that the last step entered, if only in passing
bit armed[TRANSITIONS];  // the timeouts that are running
short deferred[DEFERRED + 1], deferred_count;
short event, cause;      // what set off the last step, and what is being handled within it
byte age;                // steps so far, as far as the claims need to know
bit stuck, runaway;

hidden byte allowed[TRANSITIONS], ready[TRANSITIONS];
hidden short way[TOP];

// The queues within a step: complete states, raised events, and sent ones.
#define COMPLETE 0
#define INTERNAL 1
#define EXTERNAL 2
#define QUEUED(which, at) queue[which * ROUNDS + at]
hidden short queue[3 * ROUNDS], head[3], tail[3];

inline post(which, what) {
  if
  :: tail[which] < ROUNDS -> QUEUED(which, tail[which]) = what; tail[which]++
  :: else -> runaway = 1
  fi
}
