// The rules of a step, the same for every chart: SCXML's run to completion, over the tables above.

#define INSIDE(s, outer) (s != TOP && (outer == TOP || (outer < s && s < beyond[outer])))
#define CLASH(a, b) (a != NONE && b != NONE && (a == b || INSIDE(a, b) || INSIDE(b, a)))
#define EACH(x, from, to) x = from; do :: x >= to -> break :: else ->
#define NEXT(x) ; x++ od; skip
#define WHEN(condition) if :: else :: condition ->
#define END fi

hidden short state, other, nth, part, mover, found, domain, low, high, via, phase, rounds, any
hidden short moves, move[TOP + 1], move_domain[TOP + 1], route[TOP + 1]
hidden short wanted[TOP + 1], defaults, default_of[2 * TOP + 2], default_after[2 * TOP + 2]
hidden short tasks, task[4 * TOP + TRANSITIONS + 4]
hidden byte tried[TRANSITIONS], leaving[TOP + 1], entering[TOP + 1], filled[TOP + 1]

// Sets `any` to whether a state within `outer` is set in `set`.
#define ANY_INSIDE(set, outer) any = 0; \
  EACH(other, (outer == TOP -> 0 : outer + 1), beyond[outer]) any = any || set[other] NEXT(other)

inline plan(what) { task[tasks] = what; tasks++ }

inline span(end) { low = (end < low -> end : low); high = (end > high -> end : high) }

// Sets `domain` to the innermost compound state that holds the source and all the ends of `found`.
inline find_domain() {
  low = NONE; high = 0;
  EACH(part, with_at[found], with_at[found + 1])
    via = with[part];
    WHEN(via == found || allowed[via])
      WHEN(via != found && source[via] != source[found]) span(source[via]) END;
      EACH(nth, targets_at[via], targets_at[via + 1])
        domain = targets[nth];
        if
        :: kind[domain] == HISTORY || kind[domain] == DEEP_HISTORY ->
          any = 0;
          EACH(other, parent[domain] + 1, (parent[domain] == TOP -> 0 : beyond[parent[domain]]))
            WHEN(KEPT(domain, other)) span(other); any = 1 END
          NEXT(other);
          EACH(other, initial_at[domain], (any -> 0 : initial_at[domain + 1])) span(initial[other]) NEXT(other)
        :: else -> span(domain)
        fi
      NEXT(nth)
    END
  NEXT(part);
  domain = (is_internal[found] -> source[found] : parent[source[found]]);
  do
  :: domain == TOP || (kind[domain] == COMPOUND && domain < low && high < beyond[domain]) -> break
  :: else -> domain = parent[domain]
  od;
  domain = (low == NONE -> NONE : domain)
}

// Adds `found` to the moves, unless it would leave the same states as one that is not from further out.
inline consider() {
  find_domain();
  any = 0;
  EACH(mover, 0, moves)
    any = any || (CLASH(domain, move_domain[mover]) && !INSIDE(source[found], source[move[mover]]))
  NEXT(mover);
  WHEN(!any)
    nth = 0;
    EACH(mover, 0, moves)
      WHEN(!CLASH(domain, move_domain[mover])) move[nth] = move[mover]; move_domain[nth] = move_domain[mover]; nth++ END
    NEXT(mover);
    move[nth] = found; move_domain[nth] = domain; moves = nth + 1
  END
}

// Each active atomic state offers its first ready transition, or else that of the nearest state around it.
inline choose_moves() {
  EACH(nth, 0, TRANSITIONS) tried[nth] = 0 NEXT(nth);
  EACH(state, 0, TOP)
    ANY_INSIDE(on, state);
    WHEN(on[state] && !any && (phase != PASS || kind[state] >= HISTORY))
      found = (phase == PASS -> route[state] : NONE);
      WHEN(found == NONE)
        other = state;
        do
        :: EACH(nth, exits_at[other], exits_at[other + 1])
             found = (found == NONE && ready[exits[nth]] -> exits[nth] : found)
           NEXT(nth);
           if :: found != NONE || other == TOP || phase == PASS -> break :: else -> other = parent[other] fi
        od;
        // The way through junctions is fixed before any effect runs.
        via = found;
        EACH(nth, 0, (via == NONE -> 0 : TOP))
          WHEN(via != NONE && targets_at[via] + 1 == targets_at[via + 1] && kind[targets[targets_at[via]]] == JUNCTION)
            other = targets[targets_at[via]]; route[other] = way[other]; via = way[other]
          END
        NEXT(nth)
      END;
      WHEN(phase == PASS) route[state] = NONE END;
      WHEN(found != NONE && !tried[found]) tried[found] = 1; consider() END
    END
  NEXT(state)
}

inline plan_exits() {
  EACH(state, 0, TOP)
    leaving[state] = 0;
    EACH(mover, 0, moves)
      WHEN(on[state] && move_domain[mover] != NONE && INSIDE(state, move_domain[mover])) leaving[state] = 1 END
    NEXT(mover)
  NEXT(state);
  EACH(state, 0, TOP)
    via = parent[state];
    WHEN((kind[state] == HISTORY || kind[state] == DEEP_HISTORY) && via != TOP && leaving[via])
      found = 0;
      EACH(nth, via + 1, beyond[via]) found = found || (on[nth] && parent[nth] == via && kind[nth] < HISTORY) NEXT(nth);
      EACH(nth, via + 1, (found -> beyond[via] : 0))
        any = 0;
        EACH(other, nth + 1, beyond[nth]) any = any || (on[other] && kind[other] < HISTORY) NEXT(other);
        KEPT(state, nth) = on[nth] && kind[nth] < HISTORY && (kind[state] == HISTORY -> parent[nth] == via : !any)
      NEXT(nth)
    END
  NEXT(state);
  EACH(state, 0, TOP) WHEN(leaving[TOP - 1 - state]) plan(LEAVE + TOP - 1 - state) END NEXT(state)
}

// Plans the effects, and notes for each target the domain below which its ancestors are entered too.
inline plan_effects() {
  EACH(mover, 0, moves)
    EACH(part, with_at[move[mover]], with_at[move[mover] + 1])
      via = with[part];
      WHEN(via == move[mover] || allowed[via])
        plan(EFFECT + via);
        EACH(nth, targets_at[via], targets_at[via + 1]) wanted[targets[nth]] = move_domain[mover] NEXT(nth)
      END
    NEXT(part)
  NEXT(mover)
}

inline want_initial(vertex, below, after) {
  EACH(nth, initial_at[vertex], initial_at[vertex + 1]) wanted[initial[nth]] = below NEXT(nth);
  WHEN(initial_by[vertex] != NONE) default_of[defaults] = initial_by[vertex]; default_after[defaults] = after; defaults++ END
}

inline plan_entries() {
  defaults = 0;
  do
  :: found = NONE;
     EACH(state, 0, TOP) found = (wanted[state] != NONE -> state : found) NEXT(state);
     if
     :: found != NONE && (kind[found] == HISTORY || kind[found] == DEEP_HISTORY) ->
       domain = wanted[found]; wanted[found] = NONE; via = parent[found]; any = filled[found];
       EACH(state, via + 1, (via == TOP -> 0 : beyond[via]))
         WHEN(KEPT(found, state)) wanted[state] = domain; any = 1 END
       NEXT(state);
       WHEN(!any) want_initial(found, domain, via) END;
       filled[found] = 1
     :: found != NONE && kind[found] != HISTORY && kind[found] != DEEP_HISTORY ->
       domain = wanted[found]; wanted[found] = NONE;
       do :: INSIDE(found, domain) -> entering[found] = 1; found = parent[found] :: else -> break od
     :: else ->
       EACH(state, 0, TOP + 1) found = (found == NONE && entering[state] && !filled[state] -> state : found) NEXT(state);
       if :: found == NONE -> break :: else -> filled[found] = 1 fi;
       ANY_INSIDE(entering, found);
       WHEN(kind[found] == COMPOUND && !any) want_initial(found, found, found) END;
       EACH(state, found + 1, (kind[found] == PARALLEL -> beyond[found] : 0))
         WHEN(parent[state] == found && kind[state] < HISTORY) entering[state] = 1 END
       NEXT(state)
     fi
  od;
  WHEN(entering[TOP]) plan(ENTER + TOP); entering[TOP] = 0 END;
  EACH(nth, 0, defaults) WHEN(!entering[default_after[nth]]) plan(EFFECT + default_of[nth]) END NEXT(nth);
  EACH(state, 0, TOP)
    WHEN(entering[state])
      plan(ENTER + state);
      EACH(nth, 0, defaults) WHEN(default_after[nth] == state) plan(EFFECT + default_of[nth]) END NEXT(nth)
    END
  NEXT(state)
}

inline perform() {
  EACH(mover, 0, tasks)
    found = task[mover];
    WHEN(found >= ENTER && found < ENTER + TOP) on[found - ENTER] = 1; entered[found - ENTER] = 1 END;
    act(found);
    WHEN(found < ENTER)
      on[found] = 0;
      EACH(nth, head[COMPLETE], tail[COMPLETE])
        WHEN(QUEUED(COMPLETE, nth) == DONE + found) QUEUED(COMPLETE, nth) = NONE END
      NEXT(nth)
    END
  NEXT(mover)
}

// Sets `cause` to the next thing that waits, or to NOTHING.
inline next_cause() {
  EACH(part, COMPLETE, EXTERNAL + 1)
    EACH(nth, 0, (part == EXTERNAL -> deferred_count : 0))
      WHEN(cause == NOTHING && !DEFERS(deferred[nth]))
        cause = deferred[nth]; deferred_count--;
        EACH(other, nth, deferred_count) deferred[other] = deferred[other + 1] NEXT(other);
        deferred[deferred_count] = 0;
        break
      END
    NEXT(nth);
    WHEN(cause == NOTHING && head[part] < tail[part]) cause = QUEUED(part, head[part]); head[part]++ END
  NEXT(part)
}

// One step: the start, or `cause`, and then all that follows with nothing from outside.
inline run_to_completion() {
  phase = (age == 0 -> START : (cause == NOTHING -> REST : EVENT));
  rounds = 0;
  EACH(part, COMPLETE, EXTERNAL + 1) head[part] = 0; tail[part] = 0 NEXT(part);
  EACH(state, 0, TOP + 1) entered[state] = 0; route[state] = NONE; wanted[state] = NONE NEXT(state);
  do
  :: phase == REST || runaway -> break
  :: else ->
    moves = 0; tasks = 0;
    weigh();
    choose_moves();
    if
    :: moves > 0 || phase == START ->
      EACH(state, 0, TOP + 1) entering[state] = 0; filled[state] = 0 NEXT(state);
      entering[TOP] = (phase == START);
      plan_exits(); plan_effects(); plan_entries(); perform();
      cause = NOTHING; phase = (ENDED -> REST : PASS); rounds++
    :: moves == 0 && phase == EVENT ->
      WHEN(DEFERS(cause) && deferred_count < DEFERRED) deferred[deferred_count] = cause; deferred_count++ END;
      cause = NOTHING; phase = PASS; rounds++
    :: moves == 0 && phase == PASS -> phase = EVENTLESS
    :: else -> next_cause(); phase = (cause == NOTHING -> REST : EVENT)
    fi;
    runaway = runaway || rounds > ROUNDS
  od;
  skip
}
