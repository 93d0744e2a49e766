/*
 * One conversation, its inbox and an agent's workers: taking input up, resuming and giving up.
 * docs/reference/model.md says what is modelled, and spec/check runs it.
 *
 * The names follow turnlog/domain/agenda.py and answering.py. Workers take up work on their own copies of the head.
 * Every other command is one step on the newest head, which is what the guard makes of it (see guard.pml).
 * There is no clock: a lease may run out at any step, which also covers a worker that freezes.
 *
 * Each -D flag that begins with NO_ takes out one safeguard, and must make an assertion fail.
 */

#ifdef ONLY                 /* a smaller size is enough to break a promise, and far quicker */
#define SIZE 2
#else
#define SIZE 3
#endif
#ifndef WORKERS
#define WORKERS 2
#endif
#ifndef INPUTS
#define INPUTS SIZE         /* 8 at most: a set of inputs is a byte, and the lowest bit was sent first */
#endif
#ifndef CALLS
#define CALLS (SIZE - 1)    /* one after another */
#endif
#ifndef MAX_TRIES
#define MAX_TRIES 2
#endif

/* Of a call: `approved` is `waiting` with `may_start`, and 0 stands for no open call. */
mtype = { issued, waiting, approved, claimed };
/* Of a worker, which is idle at 0. */
mtype = { looked, reading, asking, claiming, in_tool, ending };

typedef Task {
    bit exists;
    bit at_once;
    bit began;              /* it is a turn's own task, and not news */
    bit handed_over;
    bit answered;
    byte failures
};

typedef Head {
    bit turn;               /* a turn has not ended */
    bit live;
    bit cancelled;
    bit unread;
    bit stopped;
    byte inbox;
    byte transcript;
    mtype call;
    Task running;
    Task owed
};

typedef Worker {
    mtype phase;
    bit same_tip;           /* nothing was committed since it loaded `seen` */
    bit own_turn;           /* its turn has neither ended nor been left */
    bit own_call;           /* the call that it knows of is the open one */
    byte based_on;          /* the inputs that its request to the model has */
    Head seen
};

Head db;
Worker workers[WORKERS];
byte sent, calls;           /* how many so far */

/* What has really happened. Only the assertions read these. */
byte taken, withdrawn, shown, replied, given_up, cut_off;   /* sets of inputs */
byte fruitless;             /* turns that died or failed since the last input, decision or output */
byte setbacks;              /* those since the last input was taken up, counted up to MAX_TRIES */
bit was_claimed, was_approved, holds_stop, handed_over;

/* Scratch for one step. It is not part of the state. `nothing` stays empty. */
hidden Head nothing;
hidden Task task;
hidden byte each, input;

#include "promise.pml"
hidden byte taken_up_once, taken_up_in_order, withdrawn_is_not_taken_up, answered_once, nothing_is_left_at_rest;
hidden byte one_claim_of_a_call, approval_comes_first, stop_holds, live_turn_is_spared;
hidden byte only_setbacks_give_up, tries_are_bounded;

#define me              workers[_pid]
#define first(set)      ((set) & -(set))
#define is_waiting      (db.call == waiting || db.call == approved)
#define has_task        (db.running.exists || db.owed.exists)
#define resumes_a_run   (db.running.exists || db.owed.at_once)
#define is_under_way    (!db.cancelled && (db.live || db.call || has_task))

#ifdef NO_HOLD
#define next_input      first(db.inbox)
#else
#define next_input      (db.stopped -> 0 : first(db.inbox))
#endif
#define is_due          (!db.live && (resumes_a_run || ((has_task || next_input) && !is_waiting)))

#ifdef NO_TIP_GUARD
#define tip_holds true
#else
#define tip_holds me.same_tip
#endif

#ifdef NO_LEASE_GUARD
#define lease_holds true
#else
#define lease_holds (!db.live)
#endif

#ifdef NO_FENCE
#define may_write true
#else
#define may_write me.own_turn
#endif

inline copy_task(to, from) {
    to.exists = from.exists; to.at_once = from.at_once; to.began = from.began;
    to.handed_over = from.handed_over; to.answered = from.answered; to.failures = from.failures
}

inline clear(it) { copy_task(it, nothing.owed) }

inline copy(to, from) {
    to.turn = from.turn; to.live = from.live; to.cancelled = from.cancelled; to.unread = from.unread;
    to.stopped = from.stopped; to.inbox = from.inbox; to.transcript = from.transcript; to.call = from.call;
    copy_task(to.running, from.running); copy_task(to.owed, from.owed)
}

/* Follows every commit. The guard would refuse each older copy of the head, so forgetting them only saves states. */
inline committed() {
    for (each : 0 .. WORKERS - 1) {
        workers[each].same_tip = false;
#ifndef NO_TIP_GUARD
        copy(workers[each].seen, nothing)
#endif
    }
    promise(nothing_is_left_at_rest, db.turn || is_due || db.call == waiting ||
        (replied | given_up | withdrawn | cut_off | (holds_stop -> db.inbox : 0)) == (1 << sent) - 1)
}

/* The agenda */

inline owe(has_calls_to_run) {
    if
    :: db.owed.at_once && db.call && !has_calls_to_run -> db.owed.answered = false
    :: else -> clear(db.owed); db.owed.exists = true; db.owed.at_once = has_calls_to_run
    fi
}

/* Sets `task` to what is owed if the running task's turn does not finish. */
inline cut_short() {
    copy_task(task, db.running);
#ifdef NO_FREE_HANDOVER
    task.failures++;
#else
    task.failures = task.failures + !task.handed_over;
#endif
#ifndef NO_TRIES_FOR_NEWS
    task.failures = (db.owed.exists -> 0 : task.failures);
#endif
    task.answered = task.answered && !db.owed.exists
}

inline close_call() {
    db.call = 0; was_claimed = false; was_approved = false;
    for (each : 0 .. WORKERS - 1) { workers[each].own_call = false }
}

/* Turns */

inline drop_turn() {
    db.turn = false; db.live = false; db.cancelled = false; db.unread = false; clear(db.running);
    handed_over = false;
    for (each : 0 .. WORKERS - 1) { workers[each].own_turn = false }
}

inline close_turn() {
    if
    :: db.call && (db.cancelled || !is_waiting) -> close_call()
    :: else
    fi;
    drop_turn()
}

inline count_setback() {
    if
    :: db.turn && !db.cancelled && !handed_over ->
        fruitless = (fruitless < MAX_TRIES && !db.owed.exists -> fruitless + 1 : fruitless);
        setbacks = (setbacks < MAX_TRIES -> setbacks + 1 : setbacks)
    :: else
    fi
}

inline repair_stale() {
    count_setback();
    if
#ifndef NO_DEBT_AFTER_REPAIR
    :: db.running.exists -> cut_short(); copy_task(db.owed, task)
#endif
    :: else
    fi;
    if
    :: db.turn -> close_turn()
    :: else
    fi
}

/* A resumed turn adopts the open call. */
inline begin_turn(earlier_failures) {
    promise(stop_holds, !holds_stop);
    promise(tries_are_bounded, fruitless < MAX_TRIES);
    if
    :: db.cancelled -> close_turn()
    :: else -> drop_turn()
    fi;
    clear(db.owed);
    db.turn = true; db.live = true;
    db.running.exists = true; db.running.at_once = true; db.running.began = true;
    db.running.failures = earlier_failures;
    me.own_turn = true; me.phase = reading; shown = db.transcript
}

inline give_up() {
    given_up = given_up | (shown & ~replied);
    if
    :: db.owed.began -> clear(db.owed)
#ifdef NO_NEWS_AFTER_GIVING_UP
    :: db.owed.at_once -> clear(db.owed)
#endif
    :: else
    fi;
    if
#ifndef NO_VOIDING_ON_GIVING_UP
    :: db.call == approved && !db.owed.exists -> close_call()
#endif
    :: else
    fi
}

inline take_input() {
#ifdef NO_ORDER
    input = (db.inbox == next_input -> next_input : first(db.inbox - next_input));
#else
    input = next_input;
#endif
    promise(taken_up_once, !(input & taken));
    promise(taken_up_in_order, ((input - 1) & ~(db.transcript | withdrawn)) == 0);
    promise(withdrawn_is_not_taken_up, !(input & withdrawn));
    taken = taken | input; fruitless = 0; setbacks = 0;
    db.inbox = db.inbox & ~input; db.transcript = db.transcript | input;
    begin_turn(0)
}

#ifdef NO_ANSWER_CHECK
#define was_answered false
#else
#define was_answered task.answered
#endif

#ifdef NO_TRY_LIMIT
#define is_hopeless false
#else
#define is_hopeless (task.failures >= MAX_TRIES)
#endif

inline take_up() {
    if
    :: !resumes_a_run -> repair_stale()
    :: else
    fi;
    if
    :: db.running.exists -> cut_short()
    :: else -> copy_task(task, db.owed)
    fi;
    if
    :: !task.exists -> take_input()
    :: task.exists && was_answered -> repair_stale(); clear(db.owed)
    :: task.exists && !was_answered && is_hopeless ->
        repair_stale();
        promise(only_setbacks_give_up, setbacks >= MAX_TRIES);
        give_up()
    :: else -> count_setback(); begin_turn(task.failures)
    fi
}

/* A response is an answer, or it makes a call. */
inline respond(new_call) {
    if
#ifndef NO_BASED_ON
    :: me.based_on != db.transcript
#endif
    :: else -> db.unread = false; clear(db.owed)
    fi;
    db.running.answered = db.running.exists && !db.unread && !new_call;
    if
    :: new_call -> db.call = new_call; calls++; me.phase = reading
    :: else ->
        promise(answered_once, (me.based_on & ~replied) != 0);
        replied = replied | me.based_on; given_up = given_up & ~replied; cut_off = cut_off & ~replied;
        me.phase = ending
    fi;
    me.based_on = 0;
    committed()
}

inline go_idle() {
    me.phase = 0; me.same_tip = false; me.own_turn = false; me.own_call = false; me.based_on = 0;
    copy(me.seen, nothing)
}

#ifdef NO_CLAIM_CHECK
#define may_claim (db.call != waiting)
#elif defined(NO_APPROVAL_CHECK)
#define may_claim (db.call != claimed)
#else
#define may_claim (db.call == issued || db.call == approved)
#endif

active [WORKERS] proctype worker() {
    do
    :: d_step { !me.phase && is_due -> copy(me.seen, db); me.same_tip = true; me.phase = looked }
    :: d_step {
        me.phase == looked && tip_holds && lease_holds ->
        promise(live_turn_is_spared, !db.live);
        copy(db, me.seen); go_idle(); take_up(); committed()
    }

    /* The handler. It asks the model whenever no call is open, so it does not notice an answer that is there. */
    :: d_step {
        me.phase == reading && may_write ->
        shown = db.transcript;
        if
        :: !db.call -> me.phase = asking; me.based_on = db.transcript
        :: db.call && may_claim -> me.phase = claiming; me.own_call = true
        :: db.call == claimed && !may_claim -> close_call(); committed()    /* a dead turn's, with an unknown outcome */
        :: else -> me.phase = ending
        fi
    }
    :: d_step { me.phase == asking && may_write -> respond(0) }
    :: d_step { me.phase == asking && may_write && calls < CALLS -> respond(issued) }
    :: d_step { me.phase == asking && may_write && calls < CALLS -> respond(waiting) }
    :: d_step { me.phase == claiming && !me.own_call -> me.phase = reading }
    :: d_step {
        me.phase == claiming && may_write && !db.cancelled && me.own_call && may_claim ->
        promise(one_claim_of_a_call, !was_claimed);
        promise(approval_comes_first, !is_waiting || was_approved);
        was_claimed = true; db.call = claimed; me.phase = in_tool;
        if
        :: db.owed.at_once -> clear(db.owed)
        :: else
        fi;
        committed()
    }
    :: d_step {
        /* An output is taken from a turn that has ended too. */
        me.phase == in_tool -> me.phase = reading;
        if
        :: me.own_call -> close_call(); db.running.failures = 0; fruitless = 0; committed()
        :: else
        fi
    }
    :: d_step { me.phase == ending && may_write && db.unread -> me.phase = reading }
    :: d_step { me.phase == ending && may_write -> close_turn(); go_idle(); committed() }

    /* These may come at any step. */
    :: d_step { me.own_turn && !db.live -> db.live = true }     /* a heartbeat leaves the tip alone */
    :: d_step { me.own_turn && db.cancelled -> close_turn(); go_idle(); committed() }
    :: d_step { me.own_turn && !db.cancelled -> close_turn(); give_up(); go_idle(); committed() }
    :: d_step { me.own_turn && !db.cancelled -> db.live = false; go_idle(); committed() }   /* it leaves, failed */
    :: d_step {
        /* A handover. The handler is cancelled only afterwards, so its tool may still give an output. */
        me.own_turn && !db.cancelled ->
        db.live = false; db.running.handed_over = true; handed_over = true; me.own_turn = false; committed()
    }
    :: d_step { me.phase -> go_idle() }     /* it dies or is refused, and another takes its place */
    od
}

inline next_to_send() {
    input = 1 << sent; sent++; db.stopped = false; holds_stop = false
}

inline decide(is_approval) {
    fruitless = 0;
    if
#ifndef NO_STOP_OVER_DECISION
    :: db.cancelled
#endif
    :: else -> owe(is_approval)
    fi;
    committed()
}

active proctype people() {
    byte chosen;

    do
    :: d_step { sent < INPUTS -> next_to_send(); db.inbox = db.inbox | input; committed() }
    :: d_step {
        /* Steering. With no run under way it is queued, as above. */
        sent < INPUTS && is_under_way -> next_to_send();
        if
        :: is_waiting -> close_call()
        :: else
        fi;
#ifndef NO_DEBT_FOR_STEERING
        owe(false);
#endif
        db.transcript = db.transcript | input; db.unread = db.turn; db.running.answered = false;
        fruitless = 0; committed()
    }
    :: atomic {
        db.inbox -> select(chosen : 0 .. INPUTS - 1);
        d_step {
            input = db.inbox & (1 << chosen); chosen = 0;
            if
            :: input -> db.inbox = db.inbox & ~input; withdrawn = withdrawn | input; committed()
            :: else
            fi
        }
    }
    :: d_step { db.call == waiting -> db.call = approved; was_approved = true; decide(true) }
    :: d_step { db.call == waiting -> close_call(); decide(false) }
    :: d_step {
        /* A stop. A live turn keeps its calls until it ends. */
        sent > 0 -> db.cancelled = db.turn;
        if
        :: db.turn && !db.live -> close_turn()
        :: !db.turn && is_waiting -> close_call()
        :: else
        fi;
        clear(db.running); clear(db.owed); db.stopped = true;
        holds_stop = true; cut_off = db.transcript & ~replied; fruitless = 0;
        committed()
    }
    od
}

active proctype world() {
    do
    :: d_step { db.live -> db.live = false }
    :: d_step { db.turn && !db.live -> repair_stale(); committed() }    /* the reaper */
    od
}
