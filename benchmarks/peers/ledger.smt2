; tests/cases/arithmetic/ledger.vsm with 8 accounts, as Horn clauses. Only its stated invariant is asked.
(set-logic HORN)
(declare-fun open (Int Int Int Int Int Int Int Int Int) Bool)
(define-fun share ((account Int) (chosen Int) (amount Int)) Int (ite (= account chosen) amount 0))
(define-fun balance ((from Int) (b0 Int) (b1 Int) (b2 Int) (b3 Int) (b4 Int) (b5 Int) (b6 Int) (b7 Int)) Int
  (ite (= from 0) b0 (ite (= from 1) b1 (ite (= from 2) b2 (ite (= from 3) b3
    (ite (= from 4) b4 (ite (= from 5) b5 (ite (= from 6) b6 b7))))))))

(assert (open 0 0 0 0 0 0 0 0 0))
; deposit
(assert (forall ((b0 Int) (b1 Int) (b2 Int) (b3 Int) (b4 Int) (b5 Int) (b6 Int) (b7 Int) (supply Int) (to Int) (amount Int))
  (=> (and (open b0 b1 b2 b3 b4 b5 b6 b7 supply) (<= 0 to 7) (<= 0 amount (- 1000000000 supply)))
    (open
      (+ b0 (share 0 to amount))
      (+ b1 (share 1 to amount))
      (+ b2 (share 2 to amount))
      (+ b3 (share 3 to amount))
      (+ b4 (share 4 to amount))
      (+ b5 (share 5 to amount))
      (+ b6 (share 6 to amount))
      (+ b7 (share 7 to amount))
      (+ supply amount)))))
; withdraw
(assert (forall ((b0 Int) (b1 Int) (b2 Int) (b3 Int) (b4 Int) (b5 Int) (b6 Int) (b7 Int) (supply Int) (from Int) (amount Int))
  (=> (and (open b0 b1 b2 b3 b4 b5 b6 b7 supply) (<= 0 from 7) (<= 0 amount (balance from b0 b1 b2 b3 b4 b5 b6 b7)))
    (open
      (- b0 (share 0 from amount))
      (- b1 (share 1 from amount))
      (- b2 (share 2 from amount))
      (- b3 (share 3 from amount))
      (- b4 (share 4 from amount))
      (- b5 (share 5 from amount))
      (- b6 (share 6 from amount))
      (- b7 (share 7 from amount))
      (- supply amount)))))
; transfer
(assert (forall ((b0 Int) (b1 Int) (b2 Int) (b3 Int) (b4 Int) (b5 Int) (b6 Int) (b7 Int) (supply Int) (from Int) (to Int) (amount Int))
  (=> (and (open b0 b1 b2 b3 b4 b5 b6 b7 supply) (<= 0 from 7) (<= 0 to 7) (<= 0 amount (balance from b0 b1 b2 b3 b4 b5 b6 b7)))
    (open
      (+ (- b0 (share 0 from amount)) (share 0 to amount))
      (+ (- b1 (share 1 from amount)) (share 1 to amount))
      (+ (- b2 (share 2 from amount)) (share 2 to amount))
      (+ (- b3 (share 3 from amount)) (share 3 to amount))
      (+ (- b4 (share 4 from amount)) (share 4 to amount))
      (+ (- b5 (share 5 from amount)) (share 5 to amount))
      (+ (- b6 (share 6 from amount)) (share 6 to amount))
      (+ (- b7 (share 7 from amount)) (share 7 to amount))
      supply))))

(assert (forall ((b0 Int) (b1 Int) (b2 Int) (b3 Int) (b4 Int) (b5 Int) (b6 Int) (b7 Int) (supply Int))
  (=> (and (open b0 b1 b2 b3 b4 b5 b6 b7 supply) (not (= (+ b0 b1 b2 b3 b4 b5 b6 b7) supply))) false)))
(check-sat)
