#!/bin/sh
# Makes the demo's secrets on its first start. Each folder is a volume that only one service mounts.
set -eu
cd /secrets
[ ! -e server/tokens ] || exit 0

key='-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 3650'
openssl req -x509 $key -subj '/CN=covary demo authority' -keyout /tmp/ca.key -out server/ca.crt \
    -addext keyUsage=critical,keyCertSign
openssl req -x509 $key -subj /CN=covary -keyout server/tls.key -out server/tls.crt \
    -CA server/ca.crt -CAkey /tmp/ca.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=DNS:covary,DNS:localhost,IP:127.0.0.1
rm /tmp/ca.key
cp server/ca.crt feed
cp server/ca.crt prometheus
for file in feed/token prometheus/token grafana/password; do
    openssl rand -hex 20 > "$file"
done
printf 'feed score,operate %s\nmonitor read %s\n' "$(cat feed/token)" "$(cat prometheus/token)" > server/tokens.new
chmod a+r ./*/*  # the services run as three different users
mv server/tokens.new server/tokens  # last, so that an interrupted run starts again
