/*
 * A decision on a sub-agent's call, on its way to the parent's call. The two conversations commit apart.
 * docs/reference/model.md says what is modelled, and spec/check runs it.
 *
 * The names follow turnlog/services/sub_agents.py. Each step is one read or one commit, and a crash may follow any.
 *
 * Each -D flag that begins with NO_ takes out one safeguard, and must make an assertion fail.
 */

#ifndef QUESTIONS
#define QUESTIONS 3         /* approvals that the sub-agent asks for, one after another */
#endif
#define COURIERS 2          /* whoever passes a decision on: the request that made it, or a worker */

mtype = { running, waiting, answered };
mtype = { begun, releasing, ending, waking, noting };

/* The parent */
mtype call = running;
bool may_start;
bool turn = true;           /* a turn has not ended, so it is at work or will be resumed */
bool owed;

/* The sub-agent */
byte asked, decisions;
byte decided;               /* the number of a decision of which the parent's call has not been told */

#include "promise.pml"
hidden byte no_decision_is_lost;

#ifdef NO_LISTING
#define is_listed false
#else
#define is_listed (decided != 0)
#endif

/* The parent's handler. When it dies, the next one resumes the turn. */
active proctype parent() {
    mtype phase = begun;

    do
    :: d_step { turn || owed -> turn = true; owed = false; phase = begun }
    :: d_step { phase == begun && call == waiting && may_start -> call = running; may_start = false; owed = false }
    :: d_step { phase == begun && (call == answered || (call == waiting && !may_start)) -> phase = ending }
    :: d_step {
        /* The sub-agent runs until it has to wait, or to its end. */
        phase == begun && call == running ->
        if
        :: decisions < asked -> phase = releasing
        :: decisions == asked && asked < QUESTIONS -> asked++; phase = releasing
        :: else -> call = answered
        fi
    }
    :: d_step {
        phase == releasing -> call = waiting; phase = ending;
#ifndef NO_DEBT_ON_RELEASE
        owed = owed || may_start
#endif
    }
    :: d_step { phase == ending -> turn = false; phase = 0 }
    od
}

#ifdef NO_EARLY_WAKE
#define may_wake (call == waiting && !may_start)
#else
#define may_wake (call != answered && !may_start)
#endif

#ifdef NO_DECISION_CHECK
#define may_note true
#else
#define may_note (decided == carried)
#endif

#ifdef NO_WAKE_FIRST
#define FIRST noting
#else
#define FIRST waking
#endif

#define after(step) (step == FIRST -> waking + noting - FIRST : 0)

active [COURIERS] proctype courier() {
    mtype phase;
    byte carried;

    do
    :: d_step { !phase && decisions < asked -> decisions++; decided = decisions; carried = decided; phase = FIRST }
    :: d_step { !phase && is_listed -> carried = decided; phase = FIRST }
    :: d_step {
        phase == waking -> phase = after(waking);
        if
        :: may_wake -> may_start = true; owed = true
        :: else
        fi
    }
    :: d_step { phase == noting -> phase = after(noting); decided = (may_note -> 0 : decided) }
    :: d_step { phase = 0; carried = 0 }
    od
}

/* Any courier may crash, so one that is on its way counts for nothing. */
active proctype observer() {
    do
    :: d_step { promise(no_decision_is_lost, turn || owed || is_listed || call == answered || decisions < asked) }
    od
}
