<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="turnspec" tests="3" failures="1" errors="1" time="T">
    <testsuite name="turnspec check" tests="3" skipped="0" errors="1" failures="1" time="T">
        <testcase name="cases/stream-json/preempt/late-notice.jsonl" classname="turnspec check" time="T">
            <failure message="preempt/before-result: the notice comes after the result of the turn it stopped" type="preempt/before-result">error[preempt/before-result]: the notice comes after the result of the turn it stopped
  --&gt; cases/stream-json/preempt/late-notice.jsonl:11
   |
10 | {&quot;type&quot;:&quot;result&quot;,&quot;subtype&quot;:&quot;error_during_execution&quot;,…,&quot;terminal_reason&quot;:&quot;aborted_streaming&quot;,…}
   |                                                       ------------------------------------- the turn had already ended here
11 | {&quot;type&quot;:&quot;system&quot;,&quot;subtype&quot;:&quot;turn_preempted&quot;,…}
   |                  ^^^^^^^^^^^^^^^^^^^^^^^^^^ the agent is at fault
   |
   = help: Write the notice at the moment of the stop, before the aborted result.</failure>
        </testcase>
        <testcase name="cases/stream-json/command/uuid-fresh-retry.jsonl" classname="turnspec check" time="T">
            <system-out>warning[command/uuid-fresh]: the uuid `A` was used before
 --&gt; cases/stream-json/command/uuid-fresh-retry.jsonl:9
  |
2 | {&quot;type&quot;:&quot;user&quot;,…}
  |  ------------- first used here
9 | {&quot;type&quot;:&quot;user&quot;,…,&quot;uuid&quot;:&quot;A&quot;}
  |                  ^^^^^^^^^^ the host is at fault
  |
  = help: Give every prompt a new uuid, retries included.</system-out>
        </testcase>
        <testcase name="Cargo.toml" classname="turnspec check" time="T">
            <error message="it has no frames; turnspec reads JSON objects with a `type`, see docs/logs.md"/>
        </testcase>
        <system-out></system-out>
    </testsuite>
</testsuites>
