/* tests/cases/protocols/two_phase.vsm with N = 8. One process with one control point and indivisible steps has
   exactly the machine's configurations as its states. */

#define WORKING   0
#define PREPARED  1
#define COMMITTED 2
#define ABORTED   3

#define COLLECTING  0
#define COMMIT_SENT 1
#define ABORT_SENT  2

byte phase[8];
/* Sets of participants, a bit each. */
byte voted, counted;
byte coordinator;

#define SOMEONE(p) (phase[0] == p || phase[1] == p || phase[2] == p || phase[3] == p || \
                    phase[4] == p || phase[5] == p || phase[6] == p || phase[7] == p)

#define STEPS_OF(rm) \
    :: d_step { coordinator == COLLECTING && (voted & (1 << rm)) -> counted = counted | (1 << rm) } \
    :: d_step { phase[rm] == WORKING -> phase[rm] = PREPARED; voted = voted | (1 << rm) } \
    :: d_step { phase[rm] == WORKING -> phase[rm] = ABORTED } \
    :: d_step { coordinator == COMMIT_SENT -> phase[rm] = COMMITTED } \
    :: d_step { coordinator == ABORT_SENT -> phase[rm] = ABORTED }

active proctype two_phase() {
    do
    :: d_step { SOMEONE(COMMITTED) && SOMEONE(ABORTED) -> assert(false) }
    :: d_step { coordinator == COLLECTING && counted == 255 -> coordinator = COMMIT_SENT }
    :: d_step { coordinator == COLLECTING -> coordinator = ABORT_SENT }
    STEPS_OF(0)
    STEPS_OF(1)
    STEPS_OF(2)
    STEPS_OF(3)
    STEPS_OF(4)
    STEPS_OF(5)
    STEPS_OF(6)
    STEPS_OF(7)
    od
}
