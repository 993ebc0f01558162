# What the pull workers run: sh pull_job.sh FOLDER WORKER OUTPUT
# The options are {"failures": N, "seconds": S}. With no seconds it waits for a file in FOLDER.
folder=$1 worker=$2 output=$3
set -- $(tr -c '0-9.' ' ')
if [ "$2" ]; then
  sleep "$2"
else
  touch "$folder/$ONETAKE_JOB_ID $ONETAKE_ATTEMPT $worker"
  until [ -e "$folder/go $ONETAKE_JOB_ID $ONETAKE_ATTEMPT" ]; do sleep 0.2; done
fi
[ "$ONETAKE_ATTEMPT" -gt "$1" ] || exit 75
run="$ONETAKE_JOB_ID $ONETAKE_ATTEMPT $$"
printf %s "$run" > "$output/run.txt"
echo "result={\"run\": \"$run\"}"
