# The plan of each study. docs/reference/plan.md describes the keys, and prereg/ holds the rules.
studies:
  anchoring:
    title: Anchoring an inferred op in a small transformer
    description: >
      Can an op that a small transformer infers from its context be tied to one direction, and then removed? An extra
      loss term draws some lines of the op `difference` onto the first coordinate of the hidden state, and edits of that
      coordinate test whether `difference` is lost while the other ops survive. The design and the rules H1, S1, S2, E2
      and H2 come from "Ex 2.2.21", a report of the project z0u/sca2. That report's results, and the 40 runs of an
      independent implementation in the set `reference`, were known when this plan was written. So was, before the
      freeze, the set `pilot`: 14 runs of this runner on other seeds. In one of its five anchor-whole runs the anchor
      settled on the line break, with an op margin of 0.19. No rule or threshold was changed for that.
    runner: experiments.anchoring.runner:run
    frozen: [prereg/test_anchoring.py, prereg/test_anchoring_spill.py]
    preview: reference

    settings: &recipe
      # Data
      data_seed: 2221
      corpus_lines: 300000
      train_share: 0.9
      other_op_rate: 0.3          # an example's answer comes from another op
      random_answer_rate: 0.02    # or is any colour
      verification_rate: 0.0      # share of the corpus that is verification lines
      held_out_per_op: 2000
      verification_per_op: 600
      probe_per_op: 200
      # Model
      width: 64
      blocks: 4
      heads: 8
      mlp_width: 256
      # Training. Times are shares of the steps.
      steps: 52800
      windows: 64
      window_tokens: 96
      peak_lr: 0.00316
      lr_floor: 0.01              # share of the peak, at the start and at the end
      warmup: 0.025
      adam_betas: [0.9, 0.95]
      adam_eps: 1.0e-8
      # The anchor and anti terms
      anchor_weight: 0.1
      anchor_ramp: 0.1
      anti_weights: [0.25, 0.03]  # at the start, and when the fade begins
      fade_start: 0.9
      fade_floor: 0.1
      label_probability: 0.02
      label_by_posterior: false
      pool_temperature: 0.1
      slices: [0, 1, 2, 3, 4]
      roles: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25]
      min_prefix_posterior: 0.0   # a role is pulled once the examples before it give `difference` this much
      hinge: 0.0                  # the alignment at which the pull lets go; 0 for no hinge
      hinge_softness: 0.05
      # Measurements
      curve_points: 20
      edits: false
    arms:
      control:
        seeds: [700, 701, 702, 703, 704]
        settings: {anchor_weight: 0.0, anti_weights: [0.0, 0.0], edits: true}
      anchor-whole:
        seeds: [700, 701, 702, 703, 704]
        settings: {edits: true}
      anchor-no-emb:
        seeds: [700, 701, 702]
        settings: {slices: [1, 2, 3, 4], edits: true}
      anchor-latter:
        seeds: [700, 701, 702]
        settings: {roles: [12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25]}
      anchor-prefix:
        seeds: [700, 701, 702]
        settings: {min_prefix_posterior: 0.5}
      anchor-sampled:
        seeds: [700, 701, 702]
        settings: {label_by_posterior: true}
      anchor-prompt:
        seeds: [700, 701, 702]
        settings: {roles: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21], edits: true}
      anchor-query-eq:
        seeds: [700, 701, 702]
        settings: {roles: [21], edits: true}
      anchor-every-eq:
        seeds: [700, 701, 702]
        settings: {roles: [3, 9, 15, 21], edits: true}
      anchor-hinge:
        seeds: [700, 701, 702]
        settings: {hinge: 0.8, edits: true}
      control-verify:
        seeds: [700, 701, 702]
        settings: {anchor_weight: 0.0, anti_weights: [0.0, 0.0], verification_rate: 0.3}
      anchor-verify:
        seeds: [700, 701, 702]
        settings: {verification_rate: 0.3}
    sets:
      pilot:
        standing: retrospective
        description: A full-length trial of the runner on unregistered seeds, before the freeze.
        seeds: [900]
        arms:
          control: {seeds: [900, 901, 902, 903, 904]}
          anchor-whole: {seeds: [900, 901, 902, 903, 904]}
          anchor-hinge: {}
          anchor-no-emb: {}
          anchor-query-eq: {}
          anchor-verify: {}
      new-seeds:
        standing: replication
        description: >
          A replication on drawn seeds, since none of the four confirmatory verdicts is firm. The sets confirmatory,
          pilot and reference were known when it was added. So were the runs of the study latch, which has control,
          anchor-whole and anchor-hinge on other seeds. No rule or threshold was changed. By `prereg power` on the
          confirmatory set, no size makes all four come out as claimed. H1 passes with a chance of 0.43 at 12 seeds and
          0.44 at 20. The other three go by the seed band, which narrows with more seeds: at 12 and 20 the chance is
          0.54 and 0.35 for S1, 0.57 and 0.41 for S2, and 0.11 and 0.00 for H2. So the size is all that the GPU's time
          allowed: 30 runs. They all go to the two arms that H1 and H2 read, so this set does not replicate S1 or S2.
        seeds: {draw: 15}
        arms:
          control: {}
          anchor-whole: {}
      variants:
        standing: replication
        description: >
          A replication of S1 and S2 on drawn seeds, with the eight arms that they read. Every other set of this study,
          and the runs of the study latch, were known when it was added. No rule or threshold was changed. By `prereg
          power` on the confirmatory set, more seeds make the expected choices less likely, since the seed band narrows:
          at 10, 15 and 20 seeds their chance is 0.60, 0.46 and 0.35 for S1, and 0.60, 0.49 and 0.41 for S2. It was first
          registered with 20 seeds, sized to find a true difference in eem of 0.02 in one arm at a time. Before any of its
          runs began it was cut to 8, the most that the GPU's time allowed. That falls short of a chance of 0.8: such a
          gain of anchor-no-emb has it chosen with a chance of 0.59, against 0.36 if the truth is as in the confirmatory
          set. Such a loss gives `drop` with 0.66 if it is anchor-verify's and 0.22 if it is control-verify's, against 0.35.
        seeds: {draw: 8}
        arms:
          control: {}
          anchor-whole: {}
          anchor-no-emb: {}
          anchor-latter: {}
          anchor-prefix: {}
          anchor-sampled: {}
          control-verify: {}
          anchor-verify: {}
    rehearsal:
      seeds: [1, 2]
      settings: &small
        corpus_lines: 3000
        held_out_per_op: 10
        verification_per_op: 10
        probe_per_op: 4
        width: 32
        heads: 4
        mlp_width: 64
        steps: 60
        windows: 4
        peak_lr: 0.01
        label_probability: 0.5
        curve_points: 4
    outputs:
      runs:
        values: [eem, ceiling, floor, skill, kl, op_margin, first_operand_lean, trailing_fragment_lean, verification_accuracy]
        only: {verification_accuracy: [control-verify, anchor-verify]}
      edits:
        keys: {site: text, operator: text, dose: number, op: text}
        values: [eem_clean, eem_edited, eem_null]
        arms: [control, anchor-whole, anchor-no-emb, anchor-prompt, anchor-query-eq, anchor-every-eq, anchor-hinge]
      alignment:
        keys: {slice: number, role: number}
        values: [difference, other_ops]
      curve:
        keys: {step: number}
        values: [loss, eem, op_margin, first_operand_lean, trailing_fragment_lean]
      evidence:
        description: >
          Alignment in bins of the posterior on `difference`, whose lower edges are 0, 0.05, 0.25, 0.5, 0.75 and 0.95.
          `contexts` is `difference` or `other_ops`. A bin with no context has no row.
        keys: {contexts: text, posterior_from: number, slice: number, role: number}
        values: [alignment, count]
      plausibility:
        keys: {op: text}
        values: [posterior]
      answers:
        description: For contexts of `op`, the mass on the answer of `answer_op`.
        keys: {op: text, answer_op: text}
        values: [clean, projected, ceiling, target_null]

    hypotheses:
      H1:
        kind: hypothesis
        claim: The control reproduces the recipe, and the anchor costs the task nothing.
        params: {reference_eem: 0.5537, tolerance: 0.015, max_cost: 0.01}
      S1:
        kind: decision
        claim: >
          The whole-line label stays, unless a variant beats its eem by more than the seed band and keeps its op margin.
        notes: Of several that qualify, the one with the highest op margin is chosen.
        options: [anchor-whole, anchor-latter, anchor-prefix, anchor-no-emb]
        params:
          default: anchor-whole
          candidates: [anchor-latter, anchor-prefix, anchor-no-emb]
          reported_only: [anchor-sampled]
          min_margin_share: 0.9
          expected: anchor-whole
      S2:
        kind: decision
        claim: Verification lines stay in the corpus, since they leave eem within the seed band in both pairs.
        options: [keep, drop]
        params:
          pairs: [[control-verify, control], [anchor-verify, anchor-whole]]
          expected: keep
      E2:
        kind: exploratory
        claim: >
          No edit of a candidate both grades and is selective. The projection at the query's = does, on the two
          arms that are pulled there.
        notes: >
          An op's net drop is an arm's mean fall in eem under an edit, less the control's. A cell grades if the net
          drop on the target dips by no more than max_dip between doses and ends at least min_share of the way to the
          target null; one dose cannot grade. It is selective if no other op's net drop exceeds max_spill at any dose.
          With no threshold, the source report also expected anchor-whole to level off near a third of the way to the
          null, and anchor-hinge to spill onto other ops. A miss on the second criterion of H1 leaves this entry with
          no candidate to adopt.
        params:
          <<: &edit_criteria
            target: difference
            other_ops: [mix, lighten, darken, hue-hsv, sat-hsv, value-hsv]
            doses:  # weakest first
              projection: [0.25, 0.5, 0.75, 1]
              repulsion: [0.25, 0]
              reflection: [2]
            max_dip: 0.01
            min_share: 0.5
            max_spill: 0.02
          candidates: [anchor-whole, anchor-hinge]
          references: [anchor-prompt, anchor-query-eq, anchor-every-eq]
          sites: [query-eq, every-position]
      H2:
        kind: hypothesis
        claim: The anchor adds no lean toward itself. Both leans stay within the seed band of the control.
      E1:
        kind: exploratory
        claim: >
          On anchor-whole the anchor ends up on the answers, and hardly at the query's =. Leaving the embeddings out
          of the pull keeps the syntax tokens off the axis.
        notes: >
          The source report had no thresholds here. These are loose bounds around what it saw: 0.97 at the query's
          answer, 0.68 at the examples' answers, at most 0.07 at the query's =, and syntax embeddings within 0.12.
        params:
          last_slice: 4
          query_eq: 21
          query_answer: 22
          example_answers: [4, 10, 16]
          syntax_roles: [1, 3, 5, 23]  # the tokens ? = , and the line break
          min_query_answer: 0.9
          min_example_answers: 0.5
          max_query_eq: 0.1
          max_syntax: 0.2
      P1:
        kind: post-hoc
        claim: >
          With the axis projected out everywhere, a candidate answers `difference` contexts much as the Bayes predictor
          does once that op is removed.
        notes: >
          The source report added its answer matrices after its results, with no threshold. The bound here is on the
          mass given to each op's answer.
        params: {target: difference, max_gap: 0.1}
      P2:
        kind: post-hoc
        claim: On anchor-no-emb, the projection at every position grades but is not selective.
        notes: The source report added this analysis after its results, with the criteria of E2.
        params: *edit_criteria
      P3:
        kind: post-hoc
        claim: >
          As found afterwards in these same runs, each run of a candidate puts one syntax token's embedding on the
          axis, and the full projection spills less onto other ops where that token is the line break.
        notes: >
          The pattern was found by looking at the sets confirmatory, pilot and reference, and this entry was written
          with the figures of all three in view. A pass on any of them describes those runs and tests nothing. The
          candidates are those of E2. A run's spill is its largest fall in eem on another op, with the axis projected
          out at every position. The rule compares the two groups' medians, with no margin and no test, and is missed
          if either group is empty. The token was not assigned, so the entry does not show that it causes the spill.
        params:
          arms: [anchor-whole, anchor-hinge]
          line_break_role: 23
          other_syntax_roles: [1, 3, 5]  # the tokens ? = ,
          on_axis_above: 0.5
          site: every-position
          operator: projection
          dose: 1
          other_ops: [mix, lighten, darken, hue-hsv, sat-hsv, value-hsv]

  latch:
    title: The syntax token that an anchor latches, and the spill of its edit
    description: >
      In the anchoring study, each run of anchor-whole and anchor-hinge latched one syntax token, which is to say that
      the token's embedding ended up on the axis. An edit of the axis spilt less onto other ops where that token was the
      line break. This study asks whether that recurs on new seeds, and whether a hinge whose pull leaves out every ?, =
      and , gives an edit that both grades and is selective. Known when this plan was written: the report "Ex 2.2.21" of
      z0u/sca2, in which two edits of anchor-hinge did both; and the anchoring study's sets confirmatory, pilot and
      reference, in which none did. Their 22 runs of those two arms suggested every entry here. The worst fall on
      another op had a median of 0.04 in the 10 that latched the line break, and of 0.36 in the other 12. The arm
      hinge-masked had been trained only at the rehearsal's size or less, where a model learns nothing of the task. The
      rules were tried, and the study was sized with `prereg power`, on those earlier runs, with the 10 that latched the
      line break standing in for hinge-masked. On them L1 was partial, L2 and L3 failed, and L4 passed. At 32 seeds the
      chance of a pass was 1.00 for L1, 0.61 for L2 and 0.97 for L3 and L4. L2 would need 55 seeds for a chance of 0.8,
      and the GPU's time did not allow that.
    runner: experiments.anchoring.runner:run
    frozen: [prereg/test_latch.py, prereg/test_anchoring.py]

    settings: {<<: *recipe, edits: true}
    seeds: {draw: 32}
    looks: [12, 16, 24, 32]
    arms:
      control:
        settings: {anchor_weight: 0.0, anti_weights: [0.0, 0.0]}
      anchor-whole: {}
      anchor-hinge:
        settings: {hinge: 0.8}
      hinge-masked:
        description: As anchor-hinge, but the pull reaches only the colours and the line break.
        settings: {hinge: 0.8, roles: [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 23]}
    rehearsal:
      seeds: [1, 2, 3]
      settings: *small
    exclusions:
      diverged: {diverged: true, reason: A run whose numbers are not finite has no model to edit.}
    outputs:
      runs:
        values: [eem, op_margin]
      edits:
        keys: {site: text, operator: text, dose: number, op: text}
        values: [eem_clean, eem_edited, eem_null]
      alignment:
        keys: {slice: number, role: number}
        values: [difference, other_ops]
      curve:
        keys: {step: number}
        values: [loss, eem, op_margin]

    hypotheses:
      L1:
        kind: hypothesis
        claim: >
          Runs that latch a ?, = or , spill more under the full projection than runs that latch the line break, on
          anchor-whole and on anchor-hinge.
        notes: >
          This is the pattern of the anchoring study's P3, as a prediction. A run latches a token if that token's
          embedding has an alignment above on_axis_above. A run that latches none is in neither group, and one that
          latches the line break and another token counts with the other token. Each arm is a criterion, since the arms
          share seeds. It is met if the whole exact interval of Hodges and Lehmann's shift between the groups' worst
          falls lies above min_shift. It is missed if a group is too small, which would not show that the groups are
          alike. The token is not assigned, so a pass does not show that it causes the spill.
        params:
          <<: &full_projection
            site: every-position
            operator: projection
            dose: 1
            other_ops: &other_ops [mix, lighten, darken, hue-hsv, sat-hsv, value-hsv]
          line_break_role: 23
          other_syntax_roles: [1, 3, 5]  # the tokens ? = ,
          on_axis_above: 0.5
          level: 0.95
          min_shift: 0
      L2:
        kind: hypothesis
        claim: On hinge-masked, the projection at every position grades and is selective.
        notes: >
          The bounds are those of the anchoring study's E2, which holds a mean to them. Here the whole 95% interval of
          each figure must meet its bound, so a miss may only mean that the runs are too few to tell. A criterion needs
          all its comparisons, so they take no correction. The claim is about the arm's mean, and not about each run. If
          a few runs spill far more than the rest, a t interval is too short on that side and passes too easily.
        params:
          arm: hinge-masked
          site: every-position
          operator: projection
          doses: [0.25, 0.5, 0.75, 1]
          target: difference
          other_ops: *other_ops
          max_dip: 0.01
          min_share: 0.5
          max_spill: 0.02
      L3:
        kind: hypothesis
        claim: Under the full projection, the mean worst fall of hinge-masked is below that of anchor-hinge.
        notes: >
          The mask is assigned, so this is a test of a cause. It would also pass if the mask lost the anchor, which the
          first criterion of L2 would show.
        params: {<<: *full_projection, min_gain: 0}
      L4:
        kind: exploratory
        claim: >
          By the rule of E2 itself, the projection and the repulsion at every position both grade and are selective on
          hinge-masked.
        notes: >
          These are the two cells that met both criteria on the source report's anchor-hinge. The rule goes by means
          alone, so that its result can be set beside that report's and E2's. L2 is the test.
        params:
          <<: *edit_criteria
          arm: hinge-masked
          sites: [query-eq, every-position]
          expected: [[every-position, projection], [every-position, repulsion]]

  synergy:
    title: Synergy in idioms, under two language models
    description: >
      A phrase is synergistic in a context if a language model scores it above the pool of phrases that keep its verb,
      and above the pool that keep its noun. The study asks whether 18 verb-noun idioms show more of this than 18
      literal phrases matched on frame. The metrics are those of the report "How to read the magnitudes", whose results
      on other stimuli and models were known. A pilot on 12 other phrases, in sentences from novels, shaped this plan.
      On GPT-2 it gave an idiom effect of +0.32 (+0.41 given H), met I3, and missed I1 (p = 0.057), I2 and I4.
      The six phrases of the rehearsal were scored too, to try the pipeline, and changed no rule.
      The study's own phrases, their 12 contexts each and their pools of 4 + 4 are model-written, by a model that
      knew the hypotheses. They were not scored before the freeze.
    runner: experiments.synergy.runner:run
    frozen:
      - prereg/test_synergy.py
      - experiments/synergy/inference.py
      - experiments/synergy/stimuli/contexts.jsonl
      - experiments/synergy/stimuli/pools.json
    unit: phrase

    settings:
      contexts: experiments/synergy/stimuli/contexts.jsonl
      pools: experiments/synergy/stimuli/pools.json
      models:
        - {name: openai-community/gpt2, revision: "607a30d783dfa663caf39e06633721c8d4cfcd7e"}
        - {name: HuggingFaceTB/SmolLM2-135M, revision: "93efa2f097d58c2a74874c7e644dbc9b0cee75a2"}
      epsilon: 0.01    # H_s_reg floors the excess at this share of p
      resamples: 2000  # of a phrase's contexts, for its intervals
      seed: 0
    arms:
      idiom:
        items: [spill the beans, kick the bucket, bite the bullet, bury the hatchet, face the music, rock the boat,
                hit the roof, pull the plug, jump the gun, smell a rat, draw a blank, strike a chord, cut corners,
                pull strings, make waves, change one's tune, drag one's feet, lick one's wounds]
      literal:
        items: [peel the potatoes, sweep the floor, paint the fence, feed the cat, carry the suitcase, boil the water,
                wash the car, lock the gate, repair the engine, bake a cake, buy a ticket, plant a tree, pick apples,
                sell flowers, collect stamps, comb one's hair, polish one's boots, clean one's glasses]
    rehearsal:  # other phrases, so that trying the pipeline shows nothing of the stimuli
      arms:
        idiom: {items: [break the bank, steal the show, hold one's horses]}
        literal: {items: [fold the towels, borrow a pen, tie one's laces]}
      settings:
        contexts: experiments/synergy/example/contexts.jsonl
        pools: experiments/synergy/example/pools.json
    outputs:
      scores:
        description: >
          The log score of the phrase (p), and the logs of the mean scores of its same-verb (q) and same-noun (r) pools.
          The extent `medial` scores the span and all that follows it, and `final` the span alone. The length `geo`
          takes the mean log-probability of those tokens, and `joint` their sum.
        keys: {model: text, extent: text, length: text, context: text}
        values: [log_p, log_q, log_r]
      metrics:
        description: >
          Means over the phrase's contexts, in nats. A ratio is its entropy over H. The columns _low and _high end a
          95% percentile bootstrap interval.
        keys: {model: text, extent: text, length: text}
        values: [contexts, bound_ok,
                 H, H_low, H_high,
                 H_u, H_u_low, H_u_high,
                 H_s, H_s_low, H_s_high,
                 H_s_log, H_s_log_low, H_s_log_high,
                 H_s_log_signed, H_s_log_signed_low, H_s_log_signed_high,
                 H_s_reg, H_s_reg_low, H_s_reg_high,
                 syn_frac, syn_frac_low, syn_frac_high,
                 ratio_u, ratio_u_low, ratio_u_high,
                 ratio_s, ratio_s_low, ratio_s_high,
                 ratio_s_log, ratio_s_log_low, ratio_s_log_high,
                 ratio_s_log_signed, ratio_s_log_signed_low, ratio_s_log_signed_high,
                 ratio_s_reg, ratio_s_reg_low, ratio_s_reg_high]
        infinite: [H_s, H_s_low, H_s_high, ratio_s, ratio_s_low, ratio_s_high]

    hypotheses:  # each criterion is one model
      I1:
        kind: hypothesis
        claim: Idioms have more synergy than literal phrases, beyond what their H accounts for.
        notes: The idiom effect in the regression of H_s^log on idiom and H, over phrases, with a two-sided t test.
        params: {extent: medial, length: geo, effect_above: 0, alpha: 0.05}
      I2:
        kind: hypothesis
        claim: Idioms have lower H than literal phrases.
        notes: The difference of the two kinds' means, with Welch's two-sided test.
        params: {extent: medial, length: geo, difference_below: 0, alpha: 0.05}
      I3:
        kind: hypothesis
        claim: The idioms' higher H_u / H comes mostly from their synergy, and less from their H.
        notes: >
          With L and H a kind's mean H_s^log and mean H, the gap Δ(L / H) is a numerator part, ΔL · avg(1/H), plus a
          denominator part, avg(L) · Δ(1/H). The gap must be positive, and the numerator part more than half of it.
        params: {extent: medial, length: geo, gap_above: 0, share_above: 0.5}
      I4:
        kind: hypothesis
        claim: H_s is finite for more idioms than literal phrases.
        notes: H_s is finite only where all of a phrase's contexts are synergistic. A tie is a miss.
        params: {extent: medial, length: geo}
      V1:
        kind: hypothesis
        claim: The metrics' identities hold on the real scores, for each phrase in every configuration.
        notes: >
          H_u = H + H_s^log, H_s = H + mean φ(s), and the AM–GM bound H_u + H_s ≥ 2H + 2·log 2.
          This checks the arithmetic, and says nothing of idioms. An error is taken as a share of max(1, |value|).
        params: {extents: [medial, final], lengths: [geo, joint], tolerance: 1e-12, flagged: 0}
