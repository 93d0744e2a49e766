/*
 * One conversation under racing writers: the guard, leases, claims and late outputs.
 * docs/reference/model.md says what is modelled, and spec/check runs it.
 *
 * A writer decides on its own copy of the head, which may be of any age, and commits under the guard. Any writer may
 * send any command for any turn at any time. So crashes, pauses and repeated requests need no steps of their own.
 *
 * Each -D flag that begins with NO_ takes out one safeguard, and must make an assertion fail.
 */

#ifndef WRITERS
#define WRITERS 2
#endif
#ifndef HORIZON
#define HORIZON 4           /* the clock stops here */
#endif
#define TURNS 2
#define LEASE 2
#define TOLERANCE 1         /* how far a guess of the time may be behind */

mtype = { unissued, issued, running, answered, aborted, late };
mtype = { begin_turn, interrupt, heartbeat, end_turn, issue, claim, output, repair };

typedef Head {
    byte tip;               /* the id of the last commit that had events */
    byte turns;             /* how many turns have begun; each has its number as its id */
    byte turn;              /* the one that has not ended, or 0 */
    byte lease_until;
    byte grace_until;       /* one lease after the end of an outage that the lease ran into */
    mtype call = unissued   /* `late` is an aborted call that has its late output */
};

Head db;
byte clock;
bool down;

/* What has really happened. Only the assertions read these, and no writer does. */
byte owed;                  /* ticks outside an outage that the turn's holder still has to renew in */
bool claimed, closed, said_not_run, acknowledged;

/* Scratch for one decision. It is not part of the state. */
hidden Head next;
hidden byte its_now, has_events, renews, expires, aborts, claims, answers, keeps_late;

#define later(a, b)     (a > b -> a : b)
#define deadline(h)     later(h.lease_until, h.grace_until)
#define is_live(h)      (h.turn != 0 && its_now < deadline(h))
#define is_open(h)      (h.call == issued || h.call == running)

/* The guard: `advance_head` in turnlog/storage/sql/log.sql. */
#ifdef NO_TIP_GUARD
#define tip_holds true
#else
#define tip_holds (db.tip == seen.tip)
#endif

#if defined(NO_LEASE_GUARD)
#define lease_holds true
#elif defined(NO_GRACE_IN_GUARD)
#define lease_holds (seen.turn == 0 || is_live(seen) || db.lease_until <= deadline(seen))
#else
#define lease_holds (seen.turn == 0 || is_live(seen) || deadline(db) <= deadline(seen))
#endif

#ifdef NO_CLOCK_GUARD
#define clock_holds true
#else
#define clock_holds (!guessed || (its_now <= clock && clock <= its_now + TOLERANCE))
#endif

#include "promise.pml"
hidden byte one_output_per_call, one_claim_of_an_open_call, not_run_is_true, late_only_after_an_abort;
hidden byte live_lease_is_spared, ended_turn_is_fenced, nothing_acknowledged_is_lost;

inline copy(to, from) {
    to.tip = from.tip; to.turns = from.turns; to.turn = from.turn;
    to.lease_until = from.lease_until; to.grace_until = from.grace_until;
    to.call = from.call
}

/* The rules of turnlog/domain. They read `next` and `its_now`, and never the database. */

inline close_turn() {
    next.turn = 0; next.lease_until = 0; next.grace_until = 0; has_events = true;
    if
    :: is_open(next) -> aborts = next.call; next.call = aborted
    :: else
    fi
}

inline repair_stale() {
    if
    :: next.turn != 0 && !is_live(next) -> expires = true; close_turn()
    :: else
    fi
}

inline open_turn() {
    next.turns++; next.turn = next.turns; has_events = true; renews = true
}

inline decide() {
    copy(next, seen);
    has_events = false; renews = false; expires = false;
    aborts = 0; claims = false; answers = false; keeps_late = false;
    if
    :: command == begin_turn && next.turns < TURNS && !is_live(next) -> repair_stale(); open_turn()
    :: command == interrupt && next.turns < TURNS && is_live(next) -> close_turn(); open_turn()
    :: command == repair -> repair_stale()
    /* These four bear a turn's id. The writer refuses any but that of the turn which it sees. */
    :: command == heartbeat && next.turn != 0 -> renews = true
    :: command == end_turn && next.turn != 0 -> close_turn()
    :: command == issue && next.turn != 0 && next.call == unissued ->
        next.call = issued; has_events = true
    :: command == claim && next.turn != 0 && next.call == issued ->
        next.call = running; claims = true; has_events = true
    /* An output is taken from anyone, also from a turn that has ended. */
    :: command == output && is_open(next) ->
        next.call = answered; answers = true; has_events = true
    :: command == output && next.call == aborted -> next.call = late; keeps_late = true; has_events = true
    :: else
    fi
}

#define bears_turn (command == heartbeat || command == end_turn || command == issue || command == claim)

inline check_promises() {
    promise(one_output_per_call, !(closed && (answers || aborts)));
    promise(one_claim_of_an_open_call, !(claims && (claimed || closed)));
    promise(late_only_after_an_abort, !keeps_late || db.call == aborted);
    promise(live_lease_is_spared, !(expires && owed > 0));
    promise(ended_turn_is_fenced, !bears_turn || db.turn == seen.turn);

    claimed = claimed || claims;
    closed = closed || answers || aborts;
    said_not_run = said_not_run || aborts == issued;
    acknowledged = acknowledged || answers || keeps_late;
    owed = (renews -> LEASE : (next.turn == 0 -> 0 : owed));
    promise(not_run_is_true, !(said_not_run && claimed));
    promise(nothing_acknowledged_is_lost, !acknowledged || next.call == answered || next.call == late)
}

inline commit() {
    check_promises();
    /* A heartbeat has no events, so it moves the lease and leaves the tip alone. */
    next.tip = (has_events -> db.tip + 1 : db.tip);
    if
    :: renews -> next.lease_until = its_now + LEASE; next.grace_until = 0
    :: else
    fi;
    copy(seen, next);
    /* The row's lease runs from the database's clock. A write that leaves the turn alone leaves the lease too. */
    if
    :: renews -> next.lease_until = clock + LEASE
    :: !renews && next.turn != 0 -> next.lease_until = db.lease_until; next.grace_until = db.grace_until
    :: else
    fi;
    copy(db, next)
}

active [WRITERS] proctype writer() {
    Head seen;
    bool guessed = true;    /* whether `time` is a guess, or was loaded together with the head */
    byte time;
    mtype command;

    do
    :: d_step { !down -> copy(seen, db); time = clock; guessed = false }
    :: atomic {
        !down ->
        if
        :: command = begin_turn :: command = interrupt :: command = repair :: command = heartbeat
        :: command = end_turn :: command = issue :: command = claim :: command = output
        fi;
        if
        :: guessed -> select(time : 0 .. HORIZON)
        :: else
        fi;
        d_step {
            its_now = time;
            decide();
            if
            :: (has_events || renews) && tip_holds && lease_holds && clock_holds -> commit()
            :: else
            fi;
            guessed = true; time = 0; command = 0
        }
    }
    od
}

active proctype world() {
    bool ran_into_outage;

    do
    :: atomic {
        clock < HORIZON -> clock++;
        owed = (owed > 0 && !down -> owed - 1 : owed)
    }
    :: atomic {
        /* An outage: nobody loads or commits until it ends, however many ticks that takes. */
        !down && clock < HORIZON -> down = true;
        ran_into_outage = db.turn != 0 && clock < deadline(db)
    }
    :: atomic {
        down -> down = false;
#ifndef NO_GRACE
        db.grace_until = (ran_into_outage -> clock + LEASE : db.grace_until);
#endif
        owed = (owed > 0 -> LEASE : 0);
        ran_into_outage = false
    }
    od
}
