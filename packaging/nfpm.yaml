# The .deb and the .rpm. `make dist` sets ARCH and VERSION, and passes HOMEPAGE on.
name: replicatord
arch: ${ARCH}
version: ${VERSION}
section: database
maintainer: The replicatord authors
vendor: The replicatord authors
homepage: ${HOMEPAGE}
# SPDX's term for a license that is not stated. The project has no license file.
license: NOASSERTION
description: |
  MySQL to Tarantool replication
  Follows the binlog of MySQL or MariaDB, and keeps Tarantool spaces equal to
  chosen columns of its tables, or to the results of queries.

umask: 0o022
contents:
  - {src: "dist/replicatord-linux-${ARCH}", dst: /usr/bin/replicatord, expand: true}
  - {src: packaging/replicatord@.service, dst: /usr/lib/systemd/system/replicatord@.service}
  - {src: packaging/sysusers.conf, dst: /usr/lib/sysusers.d/replicatord.conf}
  - {dst: /usr/share/replicatord, type: dir}
  - {src: packaging/example.yaml, dst: /usr/share/replicatord/example.yaml}
  - {src: configs/alerts.yml, dst: /usr/share/replicatord/alerts.yml}
  - {src: configs/grafana-dashboard.json, dst: /usr/share/replicatord/grafana-dashboard.json}
  - {dst: /usr/share/doc/replicatord, type: dir}
  - {src: README.md, dst: /usr/share/doc/replicatord/README.md, type: doc, packager: rpm}
  - {src: CHANGELOG.md, dst: /usr/share/doc/replicatord/CHANGELOG.md, type: doc, packager: rpm}
  - {src: CHANGELOG.md, dst: /usr/share/doc/replicatord/CHANGELOG.md, packager: deb}
  - {src: README.md, dst: /usr/share/doc/replicatord/README.md, packager: deb}
  - {src: bin/completions/bash, dst: /usr/share/bash-completion/completions/replicatord}
  - {src: bin/completions/fish, dst: /usr/share/fish/vendor_completions.d/replicatord.fish}
  - {src: bin/completions/zsh, dst: /usr/share/zsh/vendor-completions/_replicatord, packager: deb}
  - {src: bin/completions/zsh, dst: /usr/share/zsh/site-functions/_replicatord, packager: rpm}

scripts:
  postinstall: packaging/postinstall
  preremove: packaging/preremove

rpm:
  buildhost: localhost
  group: Applications/Databases
  requires:
    post: [/bin/sh, coreutils]
